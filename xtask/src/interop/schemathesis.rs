//! Generated requests against an API: no 5xx, and no reply that its OpenAPI document does not describe.

use anyhow::Result;

use crate::process::{self, command};
use crate::tools;

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                      response_headers_conformance,response_schema_conformance,unsupported_method,ignored_auth";

/// Tries the routes that match `paths`. `settings` is the text of a `schemathesis.toml`.
pub fn run(url: &str, token: &str, paths: &str, settings: &str) -> Result<()> {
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
