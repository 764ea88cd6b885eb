//! The headers that tell the Loader who is calling.

use duebridge_config::Delivery;
use duebridge_http_client::Transport;
use duebridge_secrets::{
    Credentials, ExposeSecret, LoaderSecret, Logon, SecretError, SecretString, TokenError,
};
use jiff::Timestamp;

const AUTHORIZATION: &str = "Authorization";

pub(super) struct LoaderLogon {
    /// The token and the API key.
    fixed: Vec<(String, SecretString)>,
    pub credentials: Credentials,
    /// What to do about a 401.
    pub remedy: String,
}

impl LoaderLogon {
    pub(super) fn new(delivery: &Delivery, secret: &LoaderSecret) -> Result<Self, SecretError> {
        secret.origin.permits(&delivery.url)?;
        let unusable = |problem: &str| SecretError::new(&secret.name, problem);
        let api = &delivery.api;
        let logon = match (&secret.token, &secret.logon) {
            (Some(_), Ok(Logon::OAuth { .. })) => {
                return Err(unusable("has both a `token` and OAuth client credentials. Keep one of them"));
            }
            // A user beside a token is for SFTP.
            (Some(_), _) => Logon::None,
            (None, logon) => logon.clone()?,
        };
        let mut fixed = Vec::new();
        if let Some(token) = &secret.token {
            fixed.push((
                api.auth_header.clone(),
                format!("{}{}", api.auth_prefix, token.expose_secret()).into(),
            ));
        }
        if let Some(key) = &secret.api_key {
            let is_free = secret.token.is_none() && !api.auth_header.eq_ignore_ascii_case(AUTHORIZATION);
            fixed.push((if is_free { &api.auth_header } else { "APIKey" }.to_owned(), key.clone()));
        }
        let fields = match logon {
            Logon::Basic { .. } => "`username` and `password`",
            Logon::OAuth { .. } => "`client_id` and `scope`",
            Logon::None if secret.token.is_some() => "`token`",
            Logon::None if secret.api_key.is_some() => "`api_key`",
            Logon::None if secret.tls.has_client_certificate() => "`client_certificate`",
            Logon::None => {
                return Err(unusable(
                    "lacks `token`, or another logon for the Loader's API. Give `token`, `api_key`, `username` and \
                     `password`, `token_url` with `client_id` and `client_secret`, or `client_certificate`",
                ));
            }
        };
        let credentials = Credentials::new(logon, secret.redactor(), &delivery.url)
            .ok_or_else(|| unusable("has a `token_url` that is no https:// address. Correct it"))?;
        let remedy = format!(
            "Authentication failed: check {fields} in the secret `{}` and what it is allowed",
            secret.name
        );
        Ok(Self { fixed, credentials, remedy })
    }

    pub(super) fn headers(
        &self,
        transport: &dyn Transport,
        now: Timestamp,
    ) -> Result<Vec<(&str, SecretString)>, TokenError> {
        let fixed = self.fixed.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let authorization = self.credentials.authorization(transport, now)?;
        Ok(fixed.chain(authorization.map(|value| (AUTHORIZATION, value))).collect())
    }
}
