//! A deployed stack, as the command line reaches it.

use std::time::Duration;

use anyhow::anyhow;
use duebridge_collector::RunError;
use serde::de::DeserializeOwned;

use super::output::{Failure, Outcome, note};
use crate::Aws;
use crate::invoke::Invoker;
use crate::wire::Command;

/// Lambda takes several minutes to attach an idle function to its subnets again.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args)]
pub(super) struct StackArgs {
    /// The stack's name, as `deploy` prints it: by default `duebridge-` and the handler's id
    #[arg(long, value_name = "NAME", env = "DUEBRIDGE_STACK")]
    stack: String,
    /// [default: AWS_REGION, or the AWS profile's]
    #[arg(long)]
    region: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl StackArgs {
    pub fn connect(&self) -> Outcome<Stack> {
        let name = &self.stack;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Failure::usage(anyhow!(
                "`{name}` is no stack's name. Give the module's output `name`"
            )));
        }
        let aws = Aws::from_environment(self.region.clone()).map_err(Failure::usage)?;
        Ok(Stack::new(aws, format!("{name}-operator")))
    }
}

pub(super) struct Stack {
    pub aws: Aws,
    invoker: Invoker,
    operator: String,
}

impl Stack {
    /// `operator` is the operator function's ARN, or its name in the credentials' own account.
    pub fn new(aws: Aws, operator: String) -> Self {
        Self { invoker: Invoker::new(aws.clone(), PATIENCE, note), aws, operator }
    }

    /// Has the operator function do a command.
    pub fn ask<T: DeserializeOwned>(&self, command: &Command) -> Result<T, RunError> {
        self.invoker.ask(&self.operator, command)
    }
}
