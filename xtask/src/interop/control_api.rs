//! schemathesis against the control plane, on SQLite and on PostgreSQL, in each role.

use anyhow::Result;
use serde_json::json;

use super::schemathesis;
use crate::control::ControlPlane;
use crate::postgres::Postgres;
use crate::workspace;

/// The id in the document's examples.
const HANDLER: &str = "musterstadt-prod";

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
            (&collector, "handler-runs|mapping|heartbeat|result|hub-report"),
            (&pipeline, "desired-state|status"),
            (&plane.employee, "."),
        ] {
            schemathesis::run(&plane.url, token, paths, &known)
                .inspect_err(|_| println!("{}", plane.service.log()))?;
        }
    }
    Ok(())
}
