use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_secrets::{SecretError, SecretSource, SecretString};
use serde::Deserialize;
use serde_json::json;

use crate::client::Service;
use crate::{Aws, AwsError};

/// Reads the current version at every call, so a rotated secret is used by the very next step.
pub(crate) struct SecretsManager(pub Aws);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    secret_string: Option<SecretString>,
    secret_binary: Option<String>,
}

impl SecretSource for SecretsManager {
    fn get(&self, name: &str) -> Result<SecretString, SecretError> {
        let stored: Stored = self
            .0
            .json(Service::SecretsManager, "GetSecretValue", &json!({ "SecretId": name }))
            .map_err(|error: AwsError| match error.code() {
                Some("ResourceNotFoundException") => SecretError::new(
                    name,
                    "has no value in Secrets Manager. Store one with `aws secretsmanager put-secret-value`",
                ),
                _ => SecretError::new(name, format!("cannot be read: {error}")),
            })?;
        let from_binary = || {
            let bytes = STANDARD.decode(stored.secret_binary?).ok()?;
            Some(String::from_utf8(bytes).ok()?.into())
        };
        let text = stored.secret_string.or_else(from_binary);
        text.ok_or_else(|| SecretError::new(name, "is not text. Store it as JSON with `--secret-string`"))
    }
}
