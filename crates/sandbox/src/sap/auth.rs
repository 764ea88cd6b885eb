//! API key, Basic, OAuth client credentials, sessions and `sap-client`.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::gateway::Refusal;
use super::options::{Login, SapOptions};
use crate::http::{Reply, Request};

// Fixed and public: they guard made-up data, and let a test search any output for them.
pub(super) const API_KEY: &str = "sandbox-api-key-4f7d1c";
const USERNAME: &str = "SANDBOX_USER";
const PASSWORD: &str = "sandbox-password-9b2e6a";
const CLIENT_ID: &str = "sandbox-client";
const CLIENT_SECRET: &str = "sandbox-client-secret-c83a50";
const TOKEN_PREFIX: &str = "sandbox-access-token-";
const SESSION_COOKIE: &str = "SAP_SESSIONID_SBX_100";
const SESSION_PREFIX: &str = "sandbox-session-";
pub(crate) const SAP_SECRETS: [&str; 5] = [API_KEY, PASSWORD, CLIENT_SECRET, TOKEN_PREFIX, SESSION_PREFIX];
pub(crate) const TOKEN_PATH: &str = "/oauth/token";

pub(crate) fn secret(options: &SapOptions, origin: &str) -> Value {
    let mut secret = match options.login {
        Login::None => json!({}),
        Login::Basic => json!({"username": USERNAME, "password": PASSWORD}),
        Login::OAuth => {
            json!({"token_url": format!("{origin}{TOKEN_PATH}"), "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET})
        }
    };
    if options.api_key || options.login == Login::None {
        secret["api_key"] = API_KEY.into();
    }
    secret
}

fn has_basic(request: &Request<'_>, user: &str, password: &str) -> bool {
    let sent = request.header("authorization").and_then(|value| value.strip_prefix("Basic "));
    sent == Some(&STANDARD.encode(format!("{user}:{password}")))
}

#[derive(Debug, Default)]
pub(super) struct Tokens {
    pub now: Duration,
    pub issued: u64,
    pub expiries: BTreeMap<String, Duration>,
    sessions: u64,
}

impl Tokens {
    pub fn issue(&mut self, request: &Request<'_>, options: &SapOptions) -> Reply {
        let form: BTreeMap<_, _> = form_urlencoded::parse(request.body).collect();
        let holds = |name: &str, value: &str| form.get(name).is_some_and(|sent| sent == value);
        if request.method != "POST" || !holds("grant_type", "client_credentials") {
            return Reply::json(400, &json!({"error": "unsupported_grant_type"}));
        }
        let in_form = holds("client_id", CLIENT_ID) && holds("client_secret", CLIENT_SECRET);
        if !in_form && !has_basic(request, CLIENT_ID, CLIENT_SECRET) {
            return Reply::json(
                401,
                &json!({"error": "invalid_client", "error_description": "Bad credentials"}),
            );
        }
        self.issued += 1;
        let token = format!("{TOKEN_PREFIX}{:06}", self.issued);
        self.expiries.retain(|_, expiry| *expiry > self.now);
        self.expiries
            .insert(token.clone(), self.now.saturating_add(Duration::from_secs(options.token_seconds)));
        Reply::json(
            200,
            &json!({"access_token": token, "token_type": "bearer", "expires_in": options.token_seconds}),
        )
    }

    /// Gives the value of `Set-Cookie`.
    pub fn open_session(&mut self) -> String {
        self.sessions += 1;
        format!("{SESSION_COOKIE}={SESSION_PREFIX}{}; path=/; HttpOnly", self.sessions)
    }

    pub fn has_session(&self, request: &Request<'_>) -> bool {
        let cookies = request.header("cookie").unwrap_or_default().split(';');
        cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .filter(|(name, _)| *name == SESSION_COOKIE)
            .filter_map(|(_, value)| value.strip_prefix(SESSION_PREFIX)?.parse().ok())
            .any(|number: u64| (1..=self.sessions).contains(&number))
    }

    pub fn admit(&self, request: &Request<'_>, options: &SapOptions) -> Result<(), Refusal> {
        let logged_in = match options.login {
            Login::None => true,
            Login::Basic if options.password_expired => {
                return Err(Refusal::new(401, "Logon failed: the password has expired"));
            }
            Login::Basic => has_basic(request, USERNAME, PASSWORD),
            Login::OAuth => request
                .header("authorization")
                .and_then(|value| self.expiries.get(value.strip_prefix("Bearer ")?))
                .is_some_and(|expiry| *expiry > self.now),
        };
        if !logged_in {
            return Err(Refusal::new(401, "Logon failed: the credentials are missing, wrong or expired"));
        }
        let Some(client) = &options.client else { return Ok(()) };
        let in_query = request.parameters().find(|(name, _)| name == "sap-client").map(|(_, value)| value);
        if in_query.as_deref().or(request.header("sap-client")) != Some(client) {
            return Err(Refusal::new(401, "Logon failed: the user does not exist in this sap-client"));
        }
        Ok(())
    }
}
