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
    let plane = ControlPlane::start(workspace::binary()?, None)?;
    let mut node = command("node");
    node.arg(workspace::root().join("crates/control/tests/browser/console.test.cjs"));
    node.env("NODE_PATH", modules).env("CHROMIUM", chromium);
    node.env("CONSOLE_URL", &plane.url).env("CONSOLE_TOKEN", &plane.employee);
    process::run(&mut node).with_context(|| plane.service.log())
}
