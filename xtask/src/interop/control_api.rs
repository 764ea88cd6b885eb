//! schemathesis against the control plane: no 5xx, and no reply that its OpenAPI document does not describe.

use anyhow::Result;
use serde_json::json;

use crate::control::ControlPlane;
use crate::postgres::Postgres;
use crate::process::{self, command};
use crate::{tools, workspace};

/// The id in the document's examples.
const HANDLER: &str = "musterstadt-prod";
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                      response_headers_conformance,response_schema_conformance,unsupported_method,ignored_auth";

pub fn run() -> Result<()> {
    let (binary, postgres) = (workspace::binary()?, Postgres::start()?);
    for database in [None, Some(postgres.url.clone())] {
        let plane = ControlPlane::start(binary.clone(), database)?;
        let (pipeline, collector) = (plane.deploy(HANDLER)?, plane.token("collector", HANDLER)?);
        // So that the lists have something in them to check.
        let failed =
            json!({"data_handler_id": HANDLER, "run_id": "1", "object": "debtors", "status": "failed"});
        plane.call(&collector, "/api/data-handler-runs", Some(&failed))?;

        // Generated ids would meet little but 403 and 404.
        let known =
            format!("[parameters]\n\"path.id\" = \"{HANDLER}\"\n\"body.data_handler_id\" = \"{HANDLER}\"\n");
        for (token, paths) in [
            (&collector, "handler-runs|mapping"),
            (&pipeline, "desired-state|status"),
            (&plane.employee, "."),
        ] {
            schemathesis(&plane.url, token, paths, &known)
                .inspect_err(|_| println!("{}", plane.service.log()))?;
        }
    }
    Ok(())
}

/// Tries the routes that match `paths`. `settings` is the text of a `schemathesis.toml`.
pub fn schemathesis(url: &str, token: &str, paths: &str, settings: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("schemathesis.toml"), settings)?;
    let mut command = command(tools::python("schemathesis", &["schemathesis==4.32.5"])?.join("st"));
    command.current_dir(folder.path()).env("NO_PROXY", "127.0.0.1");
    command.args(["run", &format!("{url}/api/openapi.json"), "--include-path-regex", paths]);
    command.args(["--header", &format!("Authorization: Bearer {token}"), "--checks", CHECKS]);
    command.args(["--phases=examples,coverage,fuzzing", "--max-examples=25", "--seed=1", "--warnings=off"]);
    command.args(["--suppress-health-check=all", "--request-timeout=120", "--max-redirects=0"]);
    process::run(&mut command)
}
