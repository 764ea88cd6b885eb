use aws_sdk_secretsmanager::Client;
use duebridge_secrets::{SecretError, SecretSource, SecretString};

use crate::Aws;
use crate::client::call;

/// Reads the current version at every call, so a rotated secret is used by the very next step.
pub(crate) struct SecretsManager(Client);

impl SecretsManager {
    pub fn new(aws: &Aws) -> Self {
        Self(Client::new(&aws.config))
    }
}

impl SecretSource for SecretsManager {
    fn get(&self, name: &str) -> Result<SecretString, SecretError> {
        let stored = call("secretsmanager:GetSecretValue", self.0.get_secret_value().secret_id(name).send());
        let stored = stored.map_err(|error| match error.code() {
            Some("ResourceNotFoundException") => SecretError::new(
                name,
                "has no value in Secrets Manager. Store one with `aws secretsmanager put-secret-value`",
            ),
            _ => SecretError::new(name, format!("cannot be read: {error}")),
        })?;
        let from_binary = || String::from_utf8(stored.secret_binary?.into_inner()).ok();
        let text = stored.secret_string.or_else(from_binary).map(SecretString::from);
        text.ok_or_else(|| SecretError::new(name, "is not text. Store it as JSON with `--secret-string`"))
    }
}
