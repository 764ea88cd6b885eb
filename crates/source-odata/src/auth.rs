use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use duebridge_http_client::{Method, Request, Response, Transport, is_loopback};
use duebridge_secrets::{ExposeSecret, Logon, Redactor, SapSecret, SecretString, basic_credentials};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use url::Url;

use crate::failure::{Reaction, RequestFailure};
use crate::{Error, ErrorKind};

/// SAP's secret, and the OAuth token that it has been exchanged for.
pub(crate) struct Credentials {
    secret: SapSecret,
    token: Mutex<Option<Token>>,
    redactor: RwLock<Redactor>,
}

struct Token {
    header: SecretString,
    renew_at: Timestamp,
}

impl Credentials {
    pub(crate) fn new(secret: SapSecret, base_url: &str) -> Result<Self, Error> {
        let unusable = |message: String| Error::new(ErrorKind::Configuration, message);
        secret.origin.permits(base_url).map_err(|error| unusable(error.to_string()))?;
        if let Logon::OAuth { token_url, .. } = &secret.logon {
            let local = |url: &Url| url.host_str().is_some_and(is_loopback);
            // Such a base URL has passed validation only with `allow_http`.
            let http_allowed =
                Url::parse(base_url).is_ok_and(|base| base.scheme() == "http" && !local(&base));
            let safe = |url: Url| {
                url.scheme() == "https" || (url.scheme() == "http" && (http_allowed || local(&url)))
            };
            if !Url::parse(token_url).is_ok_and(safe) {
                return Err(unusable(
                    "`token_url` in SAP's secret is no https:// address. Correct it".into(),
                ));
            }
        }
        Ok(Self { redactor: RwLock::new(secret.redactor()), secret, token: Mutex::new(None) })
    }

    pub(crate) fn redactor(&self) -> RwLockReadGuard<'_, Redactor> {
        self.redactor.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn api_key(&self) -> Option<&str> {
        self.secret.api_key.as_ref().map(ExposeSecret::expose_secret)
    }

    /// Drops the token after a 401. Says whether a new one could help.
    pub(crate) fn forget_token(&self) -> bool {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = None;
        matches!(self.secret.logon, Logon::OAuth { .. })
    }

    /// The `Authorization` header. If the token service fails, `last_reply` is what it answered.
    pub(crate) fn authorization(
        &self,
        transport: &dyn Transport,
        now: Timestamp,
        last_reply: &mut Option<Response>,
    ) -> Result<Option<SecretString>, RequestFailure> {
        let (url, id, secret, scope) = match &self.secret.logon {
            Logon::None => return Ok(None),
            Logon::Basic { username, password } => {
                return Ok(Some(basic(username.expose_secret(), password.expose_secret())));
            }
            Logon::OAuth { token_url, client_id, client_secret, scope } => {
                (token_url, client_id.expose_secret(), client_secret.expose_secret(), scope)
            }
        };
        let mut token = self.token.lock().unwrap_or_else(PoisonError::into_inner);
        if token.as_ref().is_none_or(|token| now >= token.renew_at) {
            let mut form = vec![("grant_type", "client_credentials")];
            form.extend(scope.as_deref().map(|scope| ("scope", scope)));
            let mut reply = self.post(transport, url, &form, Some(basic(id, secret)))?;
            // Some token services take the client's credentials only in the form.
            if matches!(reply.status, 400 | 401) {
                form.extend([("client_id", id), ("client_secret", secret)]);
                reply = self.post(transport, url, &form, None)?;
            }
            *token = Some(self.token_in(last_reply.insert(reply), now)?);
        }
        Ok(token.as_ref().map(|token| token.header.clone()))
    }

    fn post(
        &self,
        transport: &dyn Transport,
        url: &str,
        form: &[(&str, &str)],
        authorization: Option<SecretString>,
    ) -> Result<Response, RequestFailure> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let mut headers =
            vec![("Content-Type", "application/x-www-form-urlencoded"), ("Accept", "application/json")];
        headers.extend(authorization.as_ref().map(|header| ("Authorization", header.expose_secret())));
        transport
            .call(&Request { method: Method::Post, url, headers: &headers, body: body.as_bytes() })
            .map_err(|error| no_token(RequestFailure::of_transport(&error, &self.redactor())))
    }

    fn token_in(&self, reply: &Response, now: Timestamp) -> Result<Token, RequestFailure> {
        let json = serde_json::from_slice::<Value>(&reply.body);
        let cut_off = reply.status == 200 && json.as_ref().is_err_and(serde_json::Error::is_eof);
        let json = json.unwrap_or_default();
        let usable = |token: &&str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let Some(token) = json["access_token"].as_str().filter(usable) else {
            // The words of a success are not repeated, since they may be a token in another form.
            let mut failure = match reply.status {
                200..=299 => Error::new(ErrorKind::Reply, "the reply has no `access_token`").into(),
                _ => RequestFailure::of_reply(reply, &self.redactor()),
            };
            if cut_off {
                failure.next = Reaction::Wait;
            }
            return Err(no_token(failure));
        };
        self.redactor.write().unwrap_or_else(PoisonError::into_inner).add(token);
        let lifetime = &json["expires_in"];
        let seconds = lifetime.as_i64().or_else(|| lifetime.as_str()?.parse().ok()).unwrap_or(3600);
        let used_for = SignedDuration::from_secs(seconds - (seconds / 10).min(60));
        let renew_at = now.checked_add(used_for).unwrap_or(Timestamp::MAX);
        Ok(Token { header: format!("Bearer {token}").into(), renew_at })
    }
}

fn basic(user: &str, password: &str) -> SecretString {
    format!("Basic {}", basic_credentials(user, password)).into()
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
