//! SAP's secret as the headers of a request.

use std::sync::RwLockReadGuard;

use duebridge_http_client::{Response, Transport};
use duebridge_secrets::{Credentials, ExposeSecret, Redactor, SapSecret, SecretString, TokenError};
use jiff::Timestamp;

use crate::failure::{Reaction, RequestFailure};
use crate::{Error, ErrorKind};

pub(crate) struct SapLogon {
    api_key: Option<SecretString>,
    credentials: Credentials,
}

impl SapLogon {
    pub(crate) fn new(secret: SapSecret, base_url: &str) -> Result<Self, Error> {
        let unusable = |message: String| Error::new(ErrorKind::Configuration, message);
        secret.origin.permits(base_url).map_err(|error| unusable(error.to_string()))?;
        let credentials =
            Credentials::new(secret.logon.clone(), secret.redactor(), base_url).ok_or_else(|| {
                unusable("`token_url` in SAP's secret is no https:// address. Correct it".into())
            })?;
        Ok(Self { api_key: secret.api_key, credentials })
    }

    pub(crate) fn redactor(&self) -> RwLockReadGuard<'_, Redactor> {
        self.credentials.redactor()
    }

    pub(crate) fn api_key(&self) -> Option<&str> {
        self.api_key.as_ref().map(ExposeSecret::expose_secret)
    }

    /// Drops the token after a 401. Says whether a new one could help.
    pub(crate) fn forget_token(&self) -> bool {
        self.credentials.forget_token()
    }

    /// The `Authorization` header. If the token service refuses, `last_reply` is what it answered.
    pub(crate) fn authorization(
        &self,
        transport: &dyn Transport,
        now: Timestamp,
        last_reply: &mut Option<Response>,
    ) -> Result<Option<SecretString>, RequestFailure> {
        let without_token =
            || RequestFailure::from(Error::new(ErrorKind::Reply, "the reply has no `access_token`"));
        self.credentials.authorization(transport, now).map_err(|error| {
            no_token(match error {
                TokenError::Transport(error) => RequestFailure::of_transport(&error, &self.redactor()),
                TokenError::Refused(reply) => {
                    RequestFailure::of_reply(last_reply.insert(reply), &self.redactor())
                }
                TokenError::CutOff => RequestFailure { next: Reaction::Wait, ..without_token() },
                TokenError::NoToken => without_token(),
            })
        })
    }
}

/// Words a failure of the token service as such, since its remedies are not SAP's.
fn no_token(failure: RequestFailure) -> RequestFailure {
    let cause = format!("OAuth authentication got no token: {}", failure.cause);
    if failure.next == Reaction::Stop {
        let remedy = "Check `token_url`, `client_id` and `client_secret` in SAP's secret";
        return RequestFailure { next: Reaction::Stop, kind: ErrorKind::Authentication, cause, remedy };
    }
    let remedy = "Check that the secret's `token_url` is up and can be reached from here";
    RequestFailure { next: Reaction::Wait, kind: ErrorKind::Unavailable, cause, remedy }
}
