//! A Terraform root that uses the module.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use duebridge_config::DesiredState;
use serde::Deserialize;
use serde_json::{Value, json};

use super::deploy::TOKEN_VARIABLE;

/// The inputs stay in the root, under paths that are the same on every machine. So a plain `plan` or
/// `destroy` works afterwards, and a pipeline's changing work folder changes no plan.
const DESIRED_STATE: &str = ".duebridge/desired-state.json";
const ZIP: &str = ".duebridge/lambda.zip";
const VARIABLES: &str = "duebridge.auto.tfvars.json";

pub(super) struct Root {
    pub program: String,
    pub folder: PathBuf,
}

/// The module's outputs.
#[derive(Deserialize)]
pub(super) struct Outputs {
    pub name: String,
    pub region: String,
    pub handler_id: String,
}

impl Root {
    pub fn init(&self) -> Result<()> {
        self.run(&["init", "-input=false"])
    }

    pub fn set_zip(&self, zip: &[u8]) -> Result<()> {
        self.write(ZIP, zip)
    }

    pub fn plan(&self, desired: &DesiredState) -> Result<()> {
        self.set_desired_state(desired)?;
        self.run(&["plan", "-input=false"])
    }

    pub fn apply(&self, desired: &DesiredState) -> Result<()> {
        self.set_desired_state(desired)?;
        self.run(&["apply", "-input=false", "-auto-approve"])
    }

    /// `None` before the first apply.
    pub fn outputs(&self) -> Result<Option<Outputs>> {
        let output = self.command(&["output", "-json"]).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| self.cannot_start())?;
        ensure!(output.status.success(), "`{} output` failed: see above", self.program);
        let all: Value = serde_json::from_slice(&output.stdout).with_context(|| {
            format!(
                "`{} output -json` printed more than JSON. If it is a wrapper, switch that off",
                self.program
            )
        })?;
        Ok(Outputs::deserialize(&all["duebridge"]["value"]).ok())
    }

    fn set_desired_state(&self, desired: &DesiredState) -> Result<()> {
        self.write(DESIRED_STATE, &serde_json::to_vec_pretty(desired)?)?;
        let variables = json!({"desired_state_file": DESIRED_STATE, "lambda_zip": ZIP});
        self.write(VARIABLES, format!("{variables:#}\n").as_bytes())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn run(&self, arguments: &[&str]) -> Result<()> {
        // Standard output is for this program's own result.
        let status = self.command(arguments).stdout(std::io::stderr()).status();
        let status = status.with_context(|| self.cannot_start())?;
        ensure!(
            status.success(),
            "`{} {}` failed: see above. Mend that and deploy again; what was built is kept",
            self.program,
            arguments[0]
        );
        Ok(())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(format!("-chdir={}", self.folder.display())).args(arguments);
        command.env_remove(TOKEN_VARIABLE).env("TF_IN_AUTOMATION", "1");
        command
    }

    fn cannot_start(&self) -> String {
        format!(
            "install OpenTofu, or name another program with --terraform: `{}` cannot be started",
            self.program
        )
    }
}
