//! A deployed stack, as the command line reaches it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use duebridge_collector::RunError;
use duebridge_http_client::{HttpTransport, Limits, Method, Tls};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::output::{Failure, Outcome};
use crate::client::{Call, Service};
use crate::wire::{Command, Event, Refusal, Request, VERSION};
use crate::{Aws, AwsError};

/// A Lambda answers when it is done, which may take 15 minutes.
const LIMITS: Limits = Limits { call: Duration::from_secs(930), ..Limits::DATA };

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
        Stack::connect(&self.stack, self.region.clone())
    }
}

pub(super) struct Stack {
    pub aws: Aws,
    name: String,
}

impl Stack {
    pub fn connect(name: &str, region: Option<String>) -> Outcome<Self> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Failure::usage(anyhow!(
                "`{name}` is no stack's name. Give the module's output `name`"
            )));
        }
        let aws = Aws::from_environment(Arc::new(HttpTransport::new(&Tls::default(), LIMITS)), region);
        Ok(Self { aws: aws.map_err(Failure::usage)?, name: name.to_owned() })
    }

    /// Has the operator function do a command.
    pub fn ask<T: DeserializeOwned>(&self, command: &Command) -> Result<T, RunError> {
        let function = format!("{}-operator", self.name);
        let request = Request { version: VERSION, command: json!(command) };
        let call = Call {
            service: Service::Lambda,
            action: "InvokeFunction",
            method: Method::Post,
            url: &format!("{}/2015-03-31/functions/{function}/invocations", self.aws.url(Service::Lambda)),
            headers: &[("content-type", "application/json")],
            body: &serde_json::to_vec(&Event::Operator(request))?,
        };
        // Not repeated: the first call may still be at work.
        let response = self.aws.send_once(&call).map_err(|error| match error {
            AwsError::Setup(_) | AwsError::Refused { status: 404, .. } => RunError::Config(error.to_string()),
            _ => RunError::Failed(error.to_string()),
        })?;
        if response.header("x-amz-function-error").is_some() {
            let crash: Value = serde_json::from_slice(&response.body).unwrap_or_default();
            let cause = crash["errorMessage"].as_str().unwrap_or("no reason given");
            return Err(RunError::Failed(format!(
                "{function} failed: {cause}. Its log in CloudWatch has more"
            )));
        }
        let answer: Result<T, Refusal> = serde_json::from_slice(&response.body).map_err(|_| {
            RunError::Config(format!(
                "{function} answered in a form that this version does not know. \
                 Use the version that was deployed"
            ))
        })?;
        answer.map_err(RunError::from)
    }
}
