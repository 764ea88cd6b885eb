//! The console in headless Chromium, with axe on every page.

use anyhow::{Context, Result};

use crate::control::ControlPlane;
use crate::process::{self, command};
use crate::{tools, workspace};

pub fn run() -> Result<()> {
    if tools::find("chromium").is_none() {
        tools::debian(&["chromium"])?;
    }
    let chromium = tools::find("chromium").context("chromium is not on PATH")?;
    let modules = tools::npm("console", &["playwright-core@1.66.1", "axe-core@4.14.1"])?;
    let node = |script: &str, plane: &ControlPlane| {
        let mut node = command("node");
        node.arg(workspace::root().join("crates/control/tests/browser").join(script));
        node.env("NODE_PATH", &modules).env("CHROMIUM", &chromium);
        node.env("CONSOLE_URL", &plane.url).env("CONSOLE_TOKEN", &plane.employee);
        node
    };
    let plane = ControlPlane::start(workspace::binary()?, None)?;
    plane.deploy("nord")?;
    let mut requests = node("requests.test.cjs", &plane);
    requests.env("COLLECTOR_TOKEN", plane.token("collector", "nord")?);
    process::run(&mut requests).with_context(|| plane.service.log())?;

    let plane = ControlPlane::start(workspace::binary()?, None)?;
    process::run(&mut node("console.test.cjs", &plane)).with_context(|| plane.service.log())
}
