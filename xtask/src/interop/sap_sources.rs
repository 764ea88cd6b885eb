//! The CDS views in `deploy/sap`, as far as abaplint can judge them without an SAP system.

use anyhow::Result;

use crate::process::{self, command};
use crate::{tools, workspace};

const ABAPLINT: &str = "@abaplint/cli@2.120.19";

pub fn run() -> Result<()> {
    let abaplint = tools::npm("abaplint", &[ABAPLINT])?.join(".bin/abaplint");
    process::run(command(abaplint).current_dir(workspace::root().join("deploy/sap")))
}
