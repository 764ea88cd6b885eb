//! Signing in by OpenID Connect: the authorization code flow with PKCE, and a role from a claim.

use duebridge_config::{Invalid, check_http_url};
use duebridge_http_client::{HttpTransport, Limits, Method, Request, Tls, Transport, TransportError};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenResponse,
    UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Role;
use crate::limits::shortened;

/// Among a person's projects, it stands for all.
const ALL_PROJECTS: &str = "*";

/// Has no `Debug`, since it holds the client's secret.
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    /// Asked for beside `openid`.
    pub scopes: Vec<String>,
    /// A claim's name, or a path with dots such as `realm_access.roles`.
    pub roles_claim: String,
    /// The value of that claim which makes an employee.
    pub employee_role: String,
    pub viewer_role: String,
    /// Without it, everybody has all projects.
    pub projects_claim: Option<String>,
}

/// The provider's document and keys are fetched at each sign-in, so the server starts without it and
/// follows a change of keys.
pub struct Oidc {
    settings: OidcSettings,
    issuer: IssuerUrl,
    transport: HttpTransport,
}

/// Somebody whom the provider has vouched for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub subject: String,
    pub name: String,
    pub role: Role,
    /// None is all.
    pub projects: Option<Vec<String>>,
}

/// What the browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("the sign-in provider gave no usable answer: {0}. Try again, or sign in with a token")]
    Provider(String),
    #[error("{0}")]
    NotAdmitted(String),
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type WholeIdToken =
    IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

/// The library's errors keep their cause in their sources.
fn trouble(error: impl std::error::Error) -> SignInError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    SignInError::Provider(shortened(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "), 500))
}

impl Oidc {
    pub fn new(settings: OidcSettings) -> Result<Self, Invalid> {
        let at_issuer = |message: String| Invalid::at("--oidc-issuer", message);
        check_http_url(&settings.issuer, false)
            .map_err(|_| at_issuer("must be an https:// address without a query".into()))?;
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| at_issuer(error.to_string()))?;
        Ok(Self { settings, issuer, transport: HttpTransport::new(&Tls::default(), Limits::CONTROL) })
    }

    /// Where to send the browser. The provider sends it back to `callback`.
    pub(crate) fn begin(&self, callback: &str) -> Result<(String, Attempt), SignInError> {
        let (client, _) = self.discover(callback)?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url.into(), Attempt { state: state.into_secret(), nonce, verifier }))
    }

    /// The caller has compared the attempt's `state`.
    pub(crate) fn finish(&self, callback: &str, attempt: Attempt, code: &str) -> Result<Person, SignInError> {
        let (client, algorithms) = self.discover(callback)?;
        let http = |request| self.call(request);
        let exchange = client.exchange_code(AuthorizationCode::new(code.into())).map_err(trouble)?;
        let tokens =
            exchange.set_pkce_verifier(attempt.verifier).request(&http).map_err(|error| match error {
                // The description may quote the request.
                RequestTokenError::ServerResponse(reply) => SignInError::Provider(format!(
                    "it answered `{}`; if that lasts, check the server's client id and secret",
                    reply.error()
                )),
                other => trouble(other),
            })?;
        let id_token =
            tokens.id_token().ok_or_else(|| SignInError::Provider("it sent no ID token".into()))?;
        let id_token: WholeIdToken = id_token.to_string().parse().map_err(trouble)?;
        let verifier = client.id_token_verifier().set_allowed_algs(algorithms);
        let verified = id_token.claims(&verifier, &attempt.nonce).map_err(trouble)?;
        let mut claims = json!(verified);

        // Some providers put all but the subject into the UserInfo reply.
        let needed = [Some(&self.settings.roles_claim), self.settings.projects_claim.as_ref()];
        if needed.into_iter().flatten().any(|name| claim(&claims, name).is_none())
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(verified.subject().clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request(&http).map_err(trouble)?;
            for (name, value) in json!(more).as_object().into_iter().flatten() {
                if claims[name].is_null() {
                    claims[name] = value.clone();
                }
            }
        }
        self.settings.admit(&claims)
    }

    /// Also gives the algorithms that the provider signs with.
    fn discover(&self, callback: &str) -> Result<(Client, Vec<CoreJwsSigningAlgorithm>), SignInError> {
        let provider =
            CoreProviderMetadata::discover(&self.issuer, &|request| self.call(request)).map_err(trouble)?;
        let mut algorithms = provider.id_token_signing_alg_values_supported().clone();
        algorithms.retain(|algorithm| *algorithm != CoreJwsSigningAlgorithm::None);
        let methods = provider.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let id = ClientId::new(self.settings.client_id.clone());
        let secret = ClientSecret::new(self.settings.client_secret.clone());
        let client = CoreClient::from_provider_metadata(provider, id, Some(secret))
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(RedirectUrl::new(callback.into()).map_err(trouble)?);
        Ok((client, algorithms))
    }

    fn call(&self, request: HttpRequest) -> Result<HttpResponse, TransportError> {
        let url = request.uri().to_string();
        check_http_url(url.split('?').next().unwrap_or_default(), false)
            .map_err(|_| TransportError::Permanent("it names an address that is not https://".into()))?;
        let headers = request.headers().iter();
        let headers: Vec<_> =
            headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect();
        let method = if request.method() == "POST" { Method::Post } else { Method::Get };
        let reply =
            self.transport.call(&Request { method, url: &url, headers: &headers, body: request.body() })?;
        let mut response = axum::http::Response::builder().status(reply.status);
        if let Some(kind) = reply.header("content-type") {
            response = response.header("content-type", kind);
        }
        response.body(reply.body).map_err(|error| TransportError::Permanent(error.to_string()))
    }
}

/// A name may itself hold dots, as in `https://example.com/roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, part| value.get(part)))
}

fn values(claims: &Value, name: &str) -> Vec<String> {
    let found = claim(claims, name);
    let list =
        found.and_then(Value::as_array).map_or(found.into_iter().collect(), |list| Vec::from_iter(list));
    list.into_iter().filter_map(Value::as_str).map(|value| value.trim().to_owned()).collect()
}

impl OidcSettings {
    fn admit(&self, claims: &Value) -> Result<Person, SignInError> {
        let text = |name: &str| {
            claims[name].as_str().map(|text| shortened(&text.replace(char::is_control, " "), 100))
        };
        let subject = text("sub").unwrap_or_default();
        let name =
            ["email", "preferred_username", "name"].into_iter().find_map(text).unwrap_or(subject.clone());
        let Self { roles_claim, employee_role, viewer_role, .. } = self;
        let role = match values(claims, roles_claim) {
            roles if roles.contains(employee_role) => Role::Employee,
            roles if roles.contains(viewer_role) => Role::Viewer,
            _ => {
                return Err(SignInError::NotAdmitted(format!(
                    "the account {name} has no role here. Ask for `{employee_role}` or `{viewer_role}` in its claim `{roles_claim}`"
                )));
            }
        };
        let projects = self.projects_claim.as_ref().map(|claim| (claim, values(claims, claim)));
        if let Some((claim, _)) = projects.as_ref().filter(|(_, projects)| projects.is_empty()) {
            return Err(SignInError::NotAdmitted(format!(
                "the account {name} has no project here. Ask for a project's name, or `{ALL_PROJECTS}`, in its claim `{claim}`"
            )));
        }
        let projects =
            projects.map(|(_, projects)| projects).filter(|all| all.iter().all(|it| it != ALL_PROJECTS));
        Ok(Person { subject, name, role, projects })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_and_projects_come_only_from_their_claims() {
        let admit = |roles_claim: &str, claims: Value| {
            let settings = OidcSettings {
                issuer: String::new(),
                client_id: String::new(),
                client_secret: String::new(),
                scopes: Vec::new(),
                roles_claim: roles_claim.into(),
                employee_role: "e".into(),
                viewer_role: "v".into(),
                projects_claim: Some("projects".into()),
            };
            settings.admit(&claims).ok().map(|person| (person.role, person.projects))
        };
        let all = |role| Some((role, None));
        assert_eq!(
            admit("a.roles", json!({"a": {"roles": ["v", "e"]}, "projects": "*"})),
            all(Role::Employee)
        );
        assert_eq!(
            admit("https://a.b/r", json!({"https://a.b/r": "v", "projects": ["x", "*"]})),
            all(Role::Viewer)
        );
        assert_eq!(
            admit("r", json!({"r": "e", "projects": "x"})),
            Some((Role::Employee, Some(vec!["x".into()])))
        );
        for claims in [
            json!({"r": "e"}),
            json!({"r": "e", "projects": []}),
            json!({"r": ["ev"], "e": "e", "projects": "*"}),
        ] {
            assert_eq!(admit("r", claims), None);
        }
    }
}
