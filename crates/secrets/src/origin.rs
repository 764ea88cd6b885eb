use url::Url;

use super::SecretError;

/// The one scheme, host and port that a secret may be sent to, if it names one.
#[derive(Debug, Clone)]
pub struct Origin {
    secret: String,
    only: Option<String>,
}

impl Origin {
    pub(super) fn new(secret: &str, origin: Option<&str>) -> Result<Self, SecretError> {
        let malformed = "has an `origin` that is no address. Write it like https://api.example.com";
        let only = origin.map(|text| origin_of(text).ok_or_else(|| SecretError::new(secret, malformed)));
        Ok(Self { secret: secret.to_owned(), only: only.transpose()? })
    }

    /// Whoever sends the secret to `url` asks this first.
    pub fn permits(&self, url: &str) -> Result<(), SecretError> {
        let asked = origin_of(url);
        match &self.only {
            Some(only) if asked.as_ref() != Some(only) => Err(SecretError::new(
                &self.secret,
                format!(
                    "is bound to the origin {only} and was not sent to {}. Correct the address in the \
                     configuration or, if the system has really moved, the secret's `origin`",
                    asked.as_deref().unwrap_or("a malformed address")
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn origin_of(text: &str) -> Option<String> {
    let url = Url::parse(text.trim()).ok()?;
    let port = url.port_or_known_default().or((url.scheme() == "sftp").then_some(22))?;
    Some(format!("{}://{}:{port}", url.scheme(), url.host_str()?.to_ascii_lowercase()))
}
