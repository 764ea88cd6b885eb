use duebridge_http_client::Tls;
use secrecy::{ExposeSecret, SecretString};

use crate::fields::Fields;
use crate::{Origin, Redactor, SecretError, SecretSource};

#[derive(Debug, Clone)]
pub struct SapSecret {
    pub api_key: Option<SecretString>,
    pub logon: Logon,
    pub tls: Tls,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub enum Logon {
    /// The API key or the client certificate is all there is.
    None,
    Basic {
        username: SecretString,
        password: SecretString,
    },
    OAuth {
        token_url: String,
        client_id: SecretString,
        client_secret: SecretString,
        scope: Option<String>,
    },
}

const LOGON_FIELDS: [&str; 7] =
    ["api_key", "username", "password", "token_url", "client_id", "client_secret", "scope"];

impl Logon {
    fn of(fields: &Fields<'_>) -> Result<Self, SecretError> {
        let any = |names: &[&str]| names.iter().any(|field| fields.text(field).is_some());
        let need =
            |field: &str| fields.text(field).ok_or_else(|| fields.error(format!("lacks `{field}`. Add it")));
        match (any(&["username", "password"]), any(&["token_url", "client_id", "client_secret"])) {
            (false, false) => Ok(Self::None),
            (true, false) => Ok(Self::Basic { username: need("username")?, password: need("password")? }),
            (false, true) => Ok(Self::OAuth {
                token_url: need("token_url")?.expose_secret().trim().to_owned(),
                client_id: need("client_id")?,
                client_secret: need("client_secret")?,
                scope: fields.text("scope").map(|scope| scope.expose_secret().to_owned()),
            }),
            (true, true) => {
                Err(fields.error("has both a user and OAuth client credentials. Keep one of them"))
            }
        }
    }

    fn add_to(&self, redactor: &mut Redactor) {
        if let Self::Basic { username: user, password }
        | Self::OAuth { client_id: user, client_secret: password, .. } = self
        {
            redactor.add_logon(user.expose_secret(), password.expose_secret());
        }
    }
}

impl SapSecret {
    pub fn load(source: &dyn SecretSource, name: &str) -> Result<Self, SecretError> {
        Self::parse(name, source.get(name)?.expose_secret())
    }

    pub fn parse(name: &str, json: &str) -> Result<Self, SecretError> {
        let fields = Fields::parse(name, json, &LOGON_FIELDS)?;
        let logon = Logon::of(&fields)?;
        let api_key = fields.header("api_key")?;
        if api_key.is_none() && matches!(logon, Logon::None) && fields.text("client_certificate").is_none() {
            return Err(fields.error(
                "holds no credentials. Give `api_key`, `username` and `password`, or `token_url`, `client_id` \
                 and `client_secret`",
            ));
        }
        Ok(Self { api_key, logon, tls: fields.tls()?, origin: fields.origin()? })
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = redactor_of([&self.api_key]);
        self.logon.add_to(&mut redactor);
        redactor
    }
}

/// The API needs `token`, or what SAP's secret can hold. SFTP needs `username`, `host_key`, and `private_key` or `password`.
#[derive(Debug, Clone)]
pub struct LoaderSecret {
    pub name: String,
    pub token: Option<SecretString>,
    pub api_key: Option<SecretString>,
    /// An error here concerns only the API, since SFTP takes a user without a password.
    pub logon: Result<Logon, SecretError>,
    pub username: Option<SecretString>,
    pub password: Option<SecretString>,
    pub private_key: Option<SecretString>,
    /// Unlocks `private_key`.
    pub passphrase: Option<SecretString>,
    pub host_key: Option<String>,
    pub tls: Tls,
    pub origin: Origin,
}

impl LoaderSecret {
    pub fn load(source: &dyn SecretSource, name: &str) -> Result<Self, SecretError> {
        Self::parse(name, source.get(name)?.expose_secret())
    }

    pub fn parse(name: &str, json: &str) -> Result<Self, SecretError> {
        let own = ["token", "private_key", "passphrase", "host_key"];
        let fields = Fields::parse(name, json, &[&own[..], &LOGON_FIELDS].concat())?;
        Ok(Self {
            name: name.to_owned(),
            token: fields.header("token")?,
            api_key: fields.header("api_key")?,
            logon: Logon::of(&fields),
            username: fields.text("username"),
            password: fields.text("password"),
            private_key: fields.text("private_key"),
            passphrase: fields.text("passphrase"),
            host_key: fields.text("host_key").map(|key| key.expose_secret().to_owned()),
            tls: fields.tls()?,
            origin: fields.origin()?,
        })
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = redactor_of([
            &self.token,
            &self.api_key,
            &self.username,
            &self.password,
            &self.private_key,
            &self.passphrase,
        ]);
        self.logon.iter().for_each(|logon| logon.add_to(&mut redactor));
        redactor
    }
}

/// A bearer token for the control plane.
#[derive(Debug, Clone)]
pub struct TokenSecret {
    pub token: SecretString,
    pub tls: Tls,
    pub origin: Origin,
}

impl TokenSecret {
    pub fn load(source: &dyn SecretSource, name: &str) -> Result<Self, SecretError> {
        Self::parse(name, source.get(name)?.expose_secret())
    }

    pub fn parse(name: &str, json: &str) -> Result<Self, SecretError> {
        let fields = Fields::parse(name, json, &["token"])?;
        let token = fields.header("token")?.ok_or_else(|| fields.error("lacks `token`. Add it"))?;
        Ok(Self { token, tls: fields.tls()?, origin: fields.origin()? })
    }

    /// For a variable that holds the token itself, or else a secret's JSON, which can add a CA.
    pub fn bare_or_json(name: &str, value: &str) -> Result<Self, SecretError> {
        if value.trim_start().starts_with('{') { Self::parse(name, value) } else { Self::bare(name, value) }
    }

    /// A token that came without JSON around it. `name` says in errors where from.
    pub fn bare(name: &str, token: &str) -> Result<Self, SecretError> {
        Self::parse(name, &serde_json::json!({ "token": token }).to_string())
    }

    pub fn redactor(&self) -> Redactor {
        redactor_of([&Some(self.token.clone())])
    }
}

fn redactor_of<const N: usize>(values: [&Option<SecretString>; N]) -> Redactor {
    let mut redactor = Redactor::default();
    values.into_iter().flatten().for_each(|value| redactor.add(value.expose_secret()));
    redactor
}
