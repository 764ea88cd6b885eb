//! The console in headless Chromium, with axe on every page.

use std::process::Command;

use anyhow::{Context, Result};

use crate::control::ControlPlane;
use crate::process::{self, command, free_port};
use crate::{tools, workspace};

const PACKAGES: [&str; 2] = ["playwright-core@1.66.1", "axe-core@4.14.1"];

pub fn run() -> Result<()> {
    let binary = workspace::binary()?;
    // Every script runs, whatever became of the one before.
    let outcomes = [("console.test.cjs", false), ("on-call.test.cjs", true), ("requests.test.cjs", true)]
        .map(|(script, needs_handler)| {
            let plane = ControlPlane::start(binary.clone(), None)?;
            let mut node = node(script, &plane)?;
            if needs_handler {
                plane.deploy("nord")?;
                node.env("COLLECTOR_TOKEN", plane.token("collector", "nord")?);
            }
            process::run(&mut node).with_context(|| plane.service.log())
        });
    outcomes.into_iter().collect()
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
