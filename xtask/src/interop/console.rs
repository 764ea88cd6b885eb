//! The console in headless Chromium, with axe on every page.

use std::process::Command;

use anyhow::{Context, Result};

use crate::control::ControlPlane;
use crate::process::{self, command, free_port};
use crate::{tools, workspace};

const PACKAGES: [&str; 2] = ["playwright-core@1.66.1", "axe-core@4.14.1"];

pub fn run() -> Result<()> {
    let binary = workspace::binary()?;
    for script in ["requests.test.cjs", "on-call.test.cjs"] {
        let plane = ControlPlane::start(binary.clone(), None)?;
        plane.deploy("nord")?;
        let token = plane.token("collector", "nord")?;
        process::run(node(script, &plane)?.env("COLLECTOR_TOKEN", token))
            .with_context(|| plane.service.log())?;
    }
    let plane = ControlPlane::start(binary, None)?;
    process::run(&mut node("console.test.cjs", &plane)?).with_context(|| plane.service.log())
}

/// The script starts the provider. As `localhost` it is another site to the browser than the console is.
pub fn oidc() -> Result<()> {
    let (issuer, secret) = (format!("http://localhost:{}", free_port()?), "needs: 100% + encoding~");
    let variables = [
        ("DUEBRIDGE_OIDC_ISSUER", issuer.as_str()),
        ("DUEBRIDGE_OIDC_CLIENT_ID", "duebridge"),
        ("DUEBRIDGE_OIDC_CLIENT_SECRET", secret),
        ("DUEBRIDGE_OIDC_PROJECTS_CLAIM", "projects"),
    ];
    let plane = ControlPlane::start_with(workspace::binary()?, None, &variables)?;
    plane.deploy("nord")?;
    plane.deploy("sued")?;
    let provider = tools::npm("oidc", &["oidc-provider@9.13.3"])?.join("oidc-provider");
    let mut node = node("oidc.test.cjs", &plane)?;
    node.env("OIDC_PROVIDER", provider).env("OIDC_ISSUER", &issuer).env("OIDC_SECRET", secret);
    process::run(&mut node).with_context(|| plane.service.log())
}

fn node(script: &str, plane: &ControlPlane) -> Result<Command> {
    if tools::find("chromium").is_none() {
        tools::debian(&["chromium"])?;
    }
    let chromium = tools::find("chromium").context("chromium is not on PATH")?;
    let mut node = command("node");
    node.arg(workspace::root().join("crates/control/tests/browser").join(script));
    node.env("NODE_PATH", tools::npm("console", &PACKAGES)?).env("CHROMIUM", chromium);
    node.env("CONSOLE_URL", &plane.url).env("CONSOLE_TOKEN", &plane.employee);
    Ok(node)
}
