//! Where the AWS identity and region come from.
//!
//! A Lambda has them in its environment. For everything else (profiles, SSO, assumed roles, web identity)
//! the AWS CLI is asked, so that this program agrees with it about who the user is.

use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use jiff::Timestamp;
use serde::Deserialize;

use crate::AwsError;

/// A signature must still be good when a slow request arrives.
const RENEW_AHEAD: Duration = Duration::from_secs(120);

pub(crate) enum CredentialSource {
    Fixed(Credentials),
    AwsCli(Mutex<Option<Credentials>>),
}

impl CredentialSource {
    pub(crate) fn fixed(key_id: &str, secret: &str, token: Option<String>) -> Self {
        Self::Fixed(Credentials::new(key_id, secret, token, None, "environment"))
    }

    pub(crate) fn from_environment() -> Self {
        match (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
            (Some(key_id), Some(secret)) => Self::fixed(&key_id, &secret, variable("AWS_SESSION_TOKEN")),
            _ => Self::AwsCli(Mutex::default()),
        }
    }

    pub(crate) fn current(&self) -> Result<Credentials, AwsError> {
        let mut cached = match self {
            Self::Fixed(credentials) => return Ok(credentials.clone()),
            Self::AwsCli(cached) => cached.lock().unwrap_or_else(PoisonError::into_inner),
        };
        let lasts =
            |known: &&Credentials| known.expiry().is_none_or(|end| end > SystemTime::now() + RENEW_AHEAD);
        if let Some(known) = cached.as_ref().filter(lasts) {
            return Ok(known.clone());
        }
        let fresh = aws_cli(&["configure", "export-credentials", "--format", "process"])
            .and_then(|output| parse_exported(&output))
            .map_err(|cause| {
                AwsError::Setup(format!(
                    "there are no AWS credentials: {cause}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                     or sign in with version 2 of the AWS CLI and set AWS_PROFILE"
                ))
            })?;
        Ok(cached.insert(fresh).clone())
    }
}

pub(crate) fn region() -> Result<String, AwsError> {
    variable("AWS_REGION")
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .or_else(|| aws_cli(&["configure", "get", "region"]).ok().filter(|region| !region.is_empty()))
        .ok_or_else(|| AwsError::Setup("no AWS region is set. Give --region, or set AWS_REGION".into()))
}

/// An empty variable counts as unset, as pipelines leave them.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn aws_cli(arguments: &[&str]) -> Result<String, String> {
    // It may ask for an MFA code, so it keeps the terminal.
    let output = Command::new("aws")
        .args(arguments)
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("`aws` could not be started ({error})"))?;
    if !output.status.success() {
        return Err(format!("`aws {}` failed", arguments.join(" ")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn parse_exported(output: &str) -> Result<Credentials, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Exported {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
        expiration: Option<Timestamp>,
    }
    // The parser's own message could quote the secret.
    let exported: Exported =
        serde_json::from_str(output).map_err(|_| "the AWS CLI printed something other than credentials")?;
    let expiry = exported.expiration.and_then(|end| end.try_into().ok());
    Ok(Credentials::new(
        exported.access_key_id,
        exported.secret_access_key,
        exported.session_token,
        expiry,
        "cli",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exported_credentials_keep_their_token_and_expiry() {
        let credentials = parse_exported(
            r#"{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "key", "SessionToken": "token",
                "Expiration": "1970-01-01T01:00:00+00:00"}"#,
        )
        .unwrap();
        assert_eq!(credentials.session_token(), Some("token"));
        assert_eq!(credentials.expiry(), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(3600)));
    }

    #[test]
    fn output_that_is_no_credentials_is_not_quoted() {
        let error = parse_exported(r#""hunter2""#).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}
