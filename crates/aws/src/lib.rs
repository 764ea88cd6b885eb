//! Duebridge on AWS: the Lambda, and the commands that deploy and operate its stack.

mod client;
mod credentials;
mod dynamo;
mod error;
mod s3;
mod secrets;
#[cfg(test)]
mod tests;

pub use client::Aws;
pub use dynamo::DynamoStore;
pub use error::AwsError;
pub use s3::S3Archive;
pub use secrets::SecretsManager;
