//! Where to connect and as whom, checked before the first connection.

use std::sync::Arc;

use duebridge_secrets::{ExposeSecret, LoaderSecret, SecretError, SecretString};
use percent_encoding::percent_decode_str;
use russh::keys::{PrivateKey, decode_secret_key};
use url::Url;

use super::host_key::HostKeys;

pub(super) struct Account {
    pub host: String,
    pub port: u16,
    /// Empty, or ending in a slash.
    pub folder: String,
    pub username: SecretString,
    pub password: Option<SecretString>,
    pub private_key: Option<Arc<PrivateKey>>,
    pub host_keys: HostKeys,
    pub secret_name: String,
}

impl Account {
    pub fn new(url: &str, secret: &LoaderSecret) -> Result<Self, SecretError> {
        let unusable = |problem: &str| SecretError::new(&secret.name, problem);
        secret.origin.permits(url)?;
        let url = Url::parse(url).ok();
        let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
            return Err(unusable("has no server to go to. Write `delivery.url` as sftp://host:22/folder"));
        };
        let port = url.port().unwrap_or(22);
        let host = host.trim_matches(['[', ']']).to_owned();

        let username =
            secret.username.clone().ok_or_else(|| unusable("lacks `username`, which SFTP needs. Add it"))?;
        if secret.private_key.is_none() && secret.password.is_none() {
            return Err(unusable("has neither `private_key` nor `password`, and SFTP needs one. Add it"));
        }
        let private_key = secret.private_key.as_ref().map(|key| private_key(key, secret.passphrase.as_ref()));
        let host_keys = secret.host_key.as_deref().and_then(HostKeys::parse).ok_or_else(|| {
            unusable(&format!(
                "lacks a readable `host_key`. Give the server's public key (ssh-ed25519 AAAA...) or its fingerprint \
                 (SHA256:...): ask its operator, or run `ssh-keyscan -p {port} {host}` and have them confirm it"
            ))
        })?;
        Ok(Self {
            host,
            port,
            folder: folder(&percent_decode_str(url.path()).decode_utf8_lossy()),
            username,
            password: secret.password.clone(),
            private_key: private_key.transpose().map_err(unusable)?.map(Arc::new),
            host_keys,
            secret_name: secret.name.clone(),
        })
    }
}

/// As in curl, `/~/` stands for the folder that the user starts in. So does no path at all.
fn folder(path: &str) -> String {
    let path = if path.is_empty() || path.ends_with('/') { path.to_owned() } else { format!("{path}/") };
    path.strip_prefix("/~/").unwrap_or(&path).to_owned()
}

fn private_key(text: &SecretString, passphrase: Option<&SecretString>) -> Result<PrivateKey, &'static str> {
    // Pasting a key into JSON tends to indent it, or to escape its line ends twice.
    let text = text.expose_secret().replace("\\r", "").replace("\\n", "\n");
    let text = text.trim().lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
    let passphrase = passphrase.map(ExposeSecret::expose_secret);
    decode_secret_key(&text, passphrase).or_else(|_| decode_secret_key(&text, None)).map_err(|error| {
        let is_locked = matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED");
        match (is_locked, passphrase) {
            (true, None) => "has a `private_key` that is locked. Add its `passphrase`",
            (true, Some(_)) => "has a `passphrase` that does not unlock its `private_key`. Correct it",
            (false, _) => {
                "has a `private_key` that cannot be read. Give the whole text of an Ed25519, ECDSA or RSA private key \
                 (OpenSSH, PEM or PuTTY), with \\n for its line ends"
            }
        }
    })
}
