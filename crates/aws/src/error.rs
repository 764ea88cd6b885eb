use duebridge_engine::store::StoreError;

/// Why a call to AWS failed. The text names the cause and the remedy, and holds no stored value.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum AwsError {
    #[error("AWS refused {action} with {code}: {message}. {}", remedy(*.status, .code))]
    Refused {
        /// As IAM writes it, such as `s3:PutObject`.
        action: String,
        status: u16,
        code: String,
        message: String,
        /// For a cancelled DynamoDB transaction, one code for each of its operations.
        reasons: Vec<String>,
    },
    #[error("AWS did not answer {action}: {cause}. Check the network path to AWS, then try again")]
    Unanswered { action: String, cause: String },
    #[error(
        "AWS's reply to {action} could not be understood. Check that AWS_ENDPOINT_URL is unset, or right"
    )]
    Garbled { action: String },
    #[error("{0}")]
    Setup(String),
}

impl AwsError {
    pub(crate) fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            _ => None,
        }
    }
}

impl From<AwsError> for StoreError {
    fn from(error: AwsError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(crate) fn is_throttling(status: u16, code: &str) -> bool {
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
        _ => "Try again, and if it stays so, look the code up in the service's API reference",
    }
}
