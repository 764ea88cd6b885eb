use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::{BuildError, ProvideErrorMetadata, SdkError};
use duebridge_collector::RunError;
use duebridge_engine::store::StoreError;
use duebridge_http_client::TransportError;

/// Why a call to AWS failed. The text names the cause and the remedy, and holds no stored value.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum AwsError {
    #[error("AWS refused {action} with {code}: {message}. {}", remedy(*.status, .code))]
    Refused {
        /// As IAM writes it, such as `s3:PutObject`.
        action: &'static str,
        status: u16,
        code: String,
        message: String,
    },
    #[error("AWS did not answer {action}: {cause}. Check the network path to AWS, then try again")]
    Unanswered { action: &'static str, cause: String },
    #[error(
        "AWS's reply to {action} could not be understood. Check that AWS_ENDPOINT_URL is unset, or right"
    )]
    Garbled { action: &'static str },
    #[error("{0}")]
    Setup(String),
}

impl AwsError {
    /// The SDK's own texts quote whole replies, so only chosen parts of them are kept.
    pub(crate) fn of<E: ProvideErrorMetadata + Error + 'static>(
        action: &'static str,
        error: &SdkError<E>,
    ) -> Self {
        match error.raw_response().map(|response| response.status()) {
            None => without_reply(action, error),
            Some(status) if status.is_success() => Self::Garbled { action },
            Some(status) => Self::Refused {
                action,
                status: status.as_u16(),
                code: error.code().map_or_else(|| format!("status {status}"), str::to_owned),
                message: first_line(error.message().unwrap_or("no reason given")).to_owned(),
            },
        }
    }

    pub(crate) fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            _ => None,
        }
    }

    pub(crate) fn is_throttling(&self) -> bool {
        matches!(self, Self::Refused { status, code, .. } if is_throttling(*status, code))
    }
}

impl From<BuildError> for AwsError {
    fn from(error: BuildError) -> Self {
        Self::Setup(format!("a request to AWS is incomplete: {error}"))
    }
}

impl From<AwsError> for RunError {
    fn from(error: AwsError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<AwsError> for StoreError {
    fn from(error: AwsError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

fn without_reply<E: Error + 'static>(action: &'static str, error: &SdkError<E>) -> AwsError {
    let chain: Vec<&(dyn Error + 'static)> =
        std::iter::successors(error.source(), |&cause| cause.source()).collect();
    let root = chain.last().map_or_else(|| error.to_string(), ToString::to_string);
    let cause = first_line(&root).to_owned();
    if chain.iter().any(|cause| cause.is::<CredentialsError>()) {
        return AwsError::Setup(format!(
            "there are no AWS credentials: {cause}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in \
             with the AWS CLI and set AWS_PROFILE"
        ));
    }
    let transport = chain.iter().find_map(|cause| cause.downcast_ref());
    match (error, transport) {
        (SdkError::TimeoutError(_), _)
        | (_, Some(TransportError::Transient(_) | TransportError::TimedOut(_))) => {
            AwsError::Unanswered { action, cause }
        }
        _ => AwsError::Setup(format!("{action} failed: {cause}")),
    }
}

/// A complaint about the signature goes on to quote the signed request, session token included.
fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default().trim_end_matches('.')
}

fn is_throttling(status: u16, code: &str) -> bool {
    status == 429
        || code.starts_with("Throttling")
        || matches!(code, "ProvisionedThroughputExceededException" | "RequestLimitExceeded" | "SlowDown")
}

fn remedy(status: u16, code: &str) -> &'static str {
    match code {
        _ if is_throttling(status, code) => {
            "It stayed throttled through every retry: check the service's quotas"
        }
        _ if code.starts_with("AccessDenied") => {
            "Allow the action to this identity, also in any permissions boundary or service control policy"
        }
        "ExpiredToken" | "ExpiredTokenException" => "Sign in to AWS again",
        "UnrecognizedClientException"
        | "InvalidAccessKeyId"
        | "InvalidSignatureException"
        | "SignatureDoesNotMatch"
        | "RequestTimeTooSkewed" => "Check the AWS credentials and this machine's clock",
        "ResourceNotFoundException" | "NoSuchBucket" | "StateMachineDoesNotExist" => {
            "Check the name, the account and the region, and that the stack is deployed"
        }
        "ResourceNotReadyException" | "ResourceConflictException" => {
            "Look at the function's state in the Lambda console, and check that its subnets have free addresses"
        }
        _ => "Try again, and if it stays so, look the code up in the service's API reference",
    }
}
