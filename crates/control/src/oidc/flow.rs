//! The authorization code flow, with PKCE.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use duebridge_config::{Invalid, check_http_url};
use duebridge_http_client::{HttpTransport, Limits, Method, Request, Tls, Transport};
use form_urlencoded::{Serializer, byte_serialize};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::admission::{Admission, Person};
use super::error::SignInError;
use super::id_token::{Expected, KeySet, verified_claims};
use crate::limits::shortened;

/// Has no `Debug`, since it holds the client's secret.
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    /// Asked for beside `openid`.
    pub scopes: Vec<String>,
    pub admission: Admission,
}

/// The provider's document and keys are fetched at each sign-in, so the server starts without the provider and
/// follows a change of its keys.
pub struct Oidc {
    settings: OidcSettings,
    transport: HttpTransport,
}

/// Three random values, which the browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

/// What a provider publishes about itself.
#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Grant {
    id_token: String,
    access_token: String,
}

impl Oidc {
    pub fn new(settings: OidcSettings) -> Result<Self, Invalid> {
        check_http_url(&settings.issuer, false)
            .map_err(|_| Invalid::at("--oidc-issuer", "must be an https:// address without a query"))?;
        Ok(Self { settings, transport: HttpTransport::new(&Tls::default(), Limits::CONTROL) })
    }

    /// Where to send the browser. The provider sends it back to `callback`.
    pub(crate) fn begin(&self, callback: &str, attempt: &Attempt) -> Result<String, SignInError> {
        let endpoint = self.discover()?.authorization_endpoint;
        require_tls(&endpoint)?;
        let scopes = self.settings.scopes.iter().map(|scope| scope.trim());
        let query = form(&[
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", callback),
            ("scope", &["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ")),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(digest(&SHA256, attempt.verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(format!("{endpoint}{}{query}", if endpoint.contains('?') { '&' } else { '?' }))
    }

    /// The caller has compared the attempt's `state`.
    pub(crate) fn finish(
        &self,
        callback: &str,
        attempt: &Attempt,
        code: &str,
        now: Timestamp,
    ) -> Result<Person, SignInError> {
        let OidcSettings { issuer, client_id, admission, .. } = &self.settings;
        let provider = self.discover()?;
        let grant = self.redeem(&provider, callback, attempt, code)?;
        let keys: KeySet = self.call(&provider.jwks_uri, &[], None)?;
        let expected = Expected { issuer, client_id, nonce: &attempt.nonce, now };
        let mut claims = verified_claims(&grant.id_token, &keys, &expected)
            .map_err(|fault| SignInError::Provider(format!("its ID token {fault}")))?;

        // Some providers put all but the subject into the UserInfo reply.
        if let Some(endpoint) = provider.userinfo_endpoint.filter(|_| admission.lacks_a_claim(&claims)) {
            let bearer = format!("Bearer {}", grant.access_token);
            let more: Map<String, Value> = self.call(&endpoint, &[("Authorization", &bearer)], None)?;
            if more.get("sub") != claims.get("sub") {
                return Err(SignInError::Provider("its UserInfo is about another person".into()));
            }
            for (name, value) in more {
                if claims[&name].is_null() {
                    claims[&name] = value;
                }
            }
        }
        admission.admit(&claims)
    }

    fn discover(&self) -> Result<Discovery, SignInError> {
        let issuer = &self.settings.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let provider: Discovery = self.call(&url, &[], None)?;
        if provider.issuer != *issuer {
            let own = shortened(&provider.issuer, 200);
            return Err(SignInError::Provider(format!(
                "it calls itself `{own}`, so `--oidc-issuer` must too"
            )));
        }
        Ok(provider)
    }

    fn redeem(
        &self,
        provider: &Discovery,
        callback: &str,
        attempt: &Attempt,
        code: &str,
    ) -> Result<Grant, SignInError> {
        let OidcSettings { client_id, client_secret, .. } = &self.settings;
        let mut fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", &attempt.verifier),
        ];
        let mut headers = vec![("Content-Type", "application/x-www-form-urlencoded")];
        // OAuth has both halves encoded as in a form before they are joined.
        let halves =
            [client_id, client_secret].map(|half| byte_serialize(half.as_bytes()).collect::<String>());
        let basic = format!("Basic {}", STANDARD.encode(halves.join(":")));
        let methods = provider.token_endpoint_auth_methods_supported.as_ref();
        if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) {
            headers.push(("Authorization", &basic));
        } else {
            fields.extend([("client_id", client_id.as_str()), ("client_secret", client_secret)]);
        }
        self.call(&provider.token_endpoint, &headers, Some(&form(&fields)))
    }

    /// An error repeats only the reply's error code, since the rest may hold a token or quote the request.
    fn call<T: DeserializeOwned>(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        body: Option<&str>,
    ) -> Result<T, SignInError> {
        require_tls(url)?;
        let failed = |cause: String| SignInError::Provider(shortened(&format!("{url} {cause}"), 500));
        let request = Request {
            method: if body.is_some() { Method::Post } else { Method::Get },
            url,
            headers: &[headers, &[("Accept", "application/json")]].concat(),
            body: body.unwrap_or_default().as_bytes(),
        };
        let reply =
            self.transport.call(&request).map_err(|error| failed(format!("cannot be reached: {error}")))?;
        if reply.status == 200 {
            return serde_json::from_slice(&reply.body)
                .map_err(|_| failed("did not send what OpenID Connect prescribes".into()));
        }
        let problem: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        Err(failed(match problem["error"].as_str() {
            Some("invalid_client") => "does not accept this server's client id and secret".into(),
            Some(code) => format!("answered `{code:.60}`"),
            None => format!("answered HTTP {}", reply.status),
        }))
    }
}

fn form(fields: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn require_tls(url: &str) -> Result<(), SignInError> {
    let is_plain = url.bytes().all(|byte| byte.is_ascii_graphic());
    match check_http_url(url.split('?').next().unwrap_or_default(), false) {
        Ok(()) if is_plain => Ok(()),
        _ => Err(SignInError::Provider("it names an address that is not https://".into())),
    }
}
