//! A logon as HTTP carries it, for SAP and the Loader alike.

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use duebridge_http_client::{Method, Request, Response, Transport, TransportError, is_loopback};
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::redactor::basic_credentials;
use crate::{Logon, Redactor};

const MAX_TOKEN_REPLY: usize = 1 << 20;

/// A logon, and the OAuth token that it has been exchanged for.
pub struct Credentials {
    logon: Logon,
    token: Mutex<Option<Token>>,
    redactor: RwLock<Redactor>,
}

struct Token {
    header: SecretString,
    renew_at: Timestamp,
}

/// Why the token service gave no token.
pub enum TokenError {
    Transport(TransportError),
    /// A success that ends in the middle, which is worth another attempt.
    CutOff,
    /// A success without a token. Its words must not be repeated, since they may be a token in another form.
    NoToken,
    Refused(Response),
}

impl Credentials {
    /// `None` if the logon's `token_url` is less safe than `base_url`, where the token will go.
    pub fn new(logon: Logon, redactor: Redactor, base_url: &str) -> Option<Self> {
        if let Logon::OAuth { token_url, .. } = &logon {
            let local = |url: &Url| url.host_str().is_some_and(is_loopback);
            // Such a base URL has passed validation only with `allow_http`.
            let http_allowed =
                Url::parse(base_url).is_ok_and(|base| base.scheme() == "http" && !local(&base));
            let safe = |url: &Url| {
                url.scheme() == "https" || (url.scheme() == "http" && (http_allowed || local(url)))
            };
            Url::parse(token_url).ok().filter(safe)?;
        }
        Some(Self { logon, token: Mutex::new(None), redactor: RwLock::new(redactor) })
    }

    /// It also knows every token so far.
    pub fn redactor(&self) -> RwLockReadGuard<'_, Redactor> {
        self.redactor.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Drops the token after a 401. Says whether a new one could help.
    pub fn forget_token(&self) -> bool {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = None;
        matches!(self.logon, Logon::OAuth { .. })
    }

    /// The value of the `Authorization` header.
    pub fn authorization(
        &self,
        transport: &dyn Transport,
        now: Timestamp,
    ) -> Result<Option<SecretString>, TokenError> {
        let (url, id, secret, scope) = match &self.logon {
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
            let mut reply = post(transport, url, &form, Some(basic(id, secret)))?;
            // Some token services take the client's credentials only in the form.
            if matches!(reply.status, 400 | 401) {
                form.extend([("client_id", id), ("client_secret", secret)]);
                reply = post(transport, url, &form, None)?;
            }
            *token = Some(self.token_in(reply, now)?);
        }
        Ok(token.as_ref().map(|token| token.header.clone()))
    }

    fn token_in(&self, reply: Response, now: Timestamp) -> Result<Token, TokenError> {
        if !(200..300).contains(&reply.status) {
            return Err(TokenError::Refused(reply));
        }
        let json: Value = serde_json::from_slice(&reply.body[..reply.body.len().min(MAX_TOKEN_REPLY)])
            .map_err(|error| if error.is_eof() { TokenError::CutOff } else { TokenError::NoToken })?;
        let usable = |token: &&str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let token = json["access_token"].as_str().filter(usable).ok_or(TokenError::NoToken)?;
        self.redactor.write().unwrap_or_else(PoisonError::into_inner).add(token);
        let lifetime = &json["expires_in"];
        let seconds = lifetime.as_i64().or_else(|| lifetime.as_str()?.parse().ok()).unwrap_or(3600);
        let used_for = SignedDuration::from_secs(seconds - (seconds / 10).min(60));
        let renew_at = now.checked_add(used_for).unwrap_or(Timestamp::MAX);
        Ok(Token { header: format!("Bearer {token}").into(), renew_at })
    }
}

fn post(
    transport: &dyn Transport,
    url: &str,
    form: &[(&str, &str)],
    authorization: Option<SecretString>,
) -> Result<Response, TokenError> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let mut headers =
        vec![("Content-Type", "application/x-www-form-urlencoded"), ("Accept", "application/json")];
    headers.extend(authorization.as_ref().map(|header| ("Authorization", header.expose_secret())));
    let request = Request { method: Method::Post, url, headers: &headers, body: body.as_bytes() };
    transport.call(&request).map_err(TokenError::Transport)
}

fn basic(user: &str, password: &str) -> SecretString {
    format!("Basic {}", basic_credentials(user, password)).into()
}
