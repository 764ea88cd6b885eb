//! Duebridge on AWS: the Lambda, and the commands that deploy and operate its stack.

mod cli;
mod client;
mod connector;
mod dynamo;
mod environment;
mod error;
mod executions;
mod invoke;
mod lambda;
mod s3;
mod sandbox;
mod secrets;
#[cfg(test)]
#[path = "../tests/internal/mod.rs"]
mod tests;
mod wire;

pub use cli::command_line;
use client::Aws;
use dynamo::DynamoStore;
use error::AwsError;
pub use lambda::serve;
use s3::S3Archive;
use secrets::SecretsManager;
