//! Commands to a function of the stack.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_lambda::Client;
use aws_sdk_lambda::config::Builder;
use aws_sdk_lambda::operation::invoke::InvokeOutput;
use duebridge_collector::RunError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::call;
use crate::wire::{Command, Event, Refusal, Request, Resume, VERSION};
use crate::{Aws, AwsError};

/// A Lambda answers when it is done, which may take 15 minutes.
const ANSWER_TIME: Duration = Duration::from_secs(930);
const READY_POLL: Duration = Duration::from_secs(5);

pub(crate) struct Invoker {
    aws: Aws,
    client: Client,
    patience: Duration,
    tell: fn(&str),
}

impl Invoker {
    /// It waits up to `patience` for a function that is not ready, and says so through `tell`.
    pub fn new(aws: Aws, patience: Duration, tell: fn(&str)) -> Self {
        let timeouts = TimeoutConfig::builder().read_timeout(ANSWER_TIME).operation_timeout(ANSWER_TIME);
        // The SDK must not repeat a call whose answer was lost: the function may still be at work.
        let config = Builder::from(&aws.config).retry_config(RetryConfig::disabled());
        let client = Client::from_conf(config.timeout_config(timeouts.build()).build());
        Self { aws, client, patience, tell }
    }

    /// Calls `function`, which is an ARN or a name in the credentials' own account, until the command has ended.
    pub fn ask<T: DeserializeOwned>(&self, function: &str, command: &Command) -> Result<T, RunError> {
        let (mut resume, mut steps) = (Resume::default(), 0);
        loop {
            match self.step(function, command, resume)? {
                Err(Refusal::Unfinished(next)) => resume = *next,
                answer => return answer.map_err(RunError::from),
            }
            steps += 1;
            (self.tell)(&format!("step {steps} is done; the command goes on as long as this program runs"));
        }
    }

    fn step<T: DeserializeOwned>(
        &self,
        function: &str,
        command: &Command,
        resume: Resume,
    ) -> Result<Result<T, Refusal>, RunError> {
        let event = Event::Operator(Request {
            version: VERSION,
            command: json!(command),
            resume: Some(resume.into()),
        });
        let reply = self.invoke(function, &serde_json::to_vec(&event)?)?;
        let payload = reply.payload.map(|payload| payload.into_inner()).unwrap_or_default();
        if reply.function_error.is_some() {
            let crash: Value = serde_json::from_slice(&payload).unwrap_or_default();
            let cause = crash["errorMessage"].as_str().unwrap_or("no reason given");
            return Err(RunError::Failed(format!(
                "{function} failed: {cause}. Its log in CloudWatch has more"
            )));
        }
        serde_json::from_slice(&payload).map_err(|_| {
            RunError::Config(format!(
                "{function} answered in a form that this version does not know. \
                 Use the version that was deployed"
            ))
        })
    }

    fn invoke(&self, function: &str, event: &[u8]) -> Result<InvokeOutput, RunError> {
        let mut waited = Duration::ZERO;
        loop {
            let request = self.client.invoke().function_name(function).payload(event.into());
            let error = match call("lambda:InvokeFunction", request.send()) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if !has_not_started(&error) || waited >= self.patience {
                return Err(match error {
                    AwsError::Setup(_) | AwsError::Refused { status: 404, .. } => {
                        RunError::Config(error.to_string())
                    }
                    _ => RunError::Failed(error.to_string()),
                });
            }
            if waited.is_zero() {
                (self.tell)(&format!("waiting for {function}, which Lambda cannot start yet"));
            }
            self.aws.clock().sleep(READY_POLL);
            waited += READY_POLL;
        }
    }
}

/// Lambda takes the network interfaces from a function in a VPC that has been idle for 14 days. The next call
/// fails as not ready, and those after it as a conflict, until the interfaces are back.
fn has_not_started(error: &AwsError) -> bool {
    error.is_throttling()
        || matches!(error.code(), Some("ResourceNotReadyException" | "ResourceConflictException"))
}
