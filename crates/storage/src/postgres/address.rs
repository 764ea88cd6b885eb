//! A database URL, read as `psql` would.

use std::path::PathBuf;
use std::time::Duration;

use duebridge_tls::Verify;
use percent_encoding::percent_decode_str;
use postgres::config::{Config, Host, SslMode};

pub(super) struct Address {
    pub config: Config,
    pub verify: Verify,
    pub root_certificate: Option<PathBuf>,
}

impl Address {
    /// No error repeats any part of the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, String> {
        const SHAPE: &str = "Write it as postgres://user:password@host:5432/database";
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(format!("the database URL does not start with postgres://. {SHAPE}"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // Part of the password would be taken for the host, and be shown as such.
        if base.matches('@').count() > 1 || query.contains('@') {
            return Err(
                "the database URL is ambiguous. In a user name or password, write @ as %40 and ? as %3F"
                    .into(),
            );
        }

        // The driver knows neither the verifying modes nor `sslrootcert`.
        let (mut mode, mut root_certificate, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    root_certificate = Some(PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()));
                }
                _ => others.push(pair),
            }
        }
        // Public issuers vouch for a host's name and for nothing else.
        let trusts_public_issuers = root_certificate.take_if(|path| path.as_os_str() == "system").is_some();
        let mode = mode.unwrap_or(if trusts_public_issuers { "verify-full" } else { "prefer" });
        if trusts_public_issuers && mode != "verify-full" {
            return Err("`sslrootcert=system` checks nothing under this `sslmode`. Use verify-full".into());
        }
        let (ssl_mode, verify) = match mode {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Verify::Nothing),
            "require" if root_certificate.is_none() => (SslMode::Require, Verify::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Verify::Issuer),
            "verify-full" => (SslMode::Require, Verify::IssuerAndName),
            _ => {
                return Err("the database URL has an unknown `sslmode`. \
                    Use disable, prefer, require, verify-ca or verify-full"
                    .into());
            }
        };

        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|_| format!("the database URL has a bad port or an unknown parameter. {SHAPE}"))?;
        if config.get_hosts().is_empty() {
            return Err(format!("the database URL names no host. {SHAPE}"));
        }
        config.ssl_mode(ssl_mode);
        fill_in_defaults(&mut config);
        Ok(Self { config, verify, root_certificate })
    }

    /// Host, port and database, for messages.
    pub fn label(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        format!("{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

fn fill_in_defaults(config: &mut Config) {
    if config.get_password().is_none()
        && let Ok(password) = std::env::var("PGPASSWORD")
    {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("duebridge");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(15));
    }
    // A server that vanishes without a word must end in an error, not in hours of waiting.
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(90));
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(Duration::from_secs(30)).keepalives_interval(Duration::from_secs(10));
    }
    // Notices such as "already exists, skipping" are of no use to an operator.
    config.notice_callback(|_| {});
}
