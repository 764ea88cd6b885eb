//! From a socket to a signed-in SFTP session.

use std::sync::Arc;
use std::time::Duration;

use duebridge_secrets::ExposeSecret;
use russh::client::{
    self, AuthResult, Config, GexParams, Handle, KeyboardInteractiveAuthResponse as Dialogue,
};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelMsg, MethodKind, Preferred, cipher, kex};
use russh_sftp::client::SftpSession;

use super::account::Account;
use super::error::UploadError;
use super::host_key::{HostKeys, same_kind};
use super::status;

/// For connecting and signing in, and for each answer after that.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct HostCheck(HostKeys);

#[derive(Debug)]
pub(super) enum HandshakeError {
    HostKey(Box<PublicKey>),
    Other(russh::Error),
}

impl From<russh::Error> for HandshakeError {
    fn from(error: russh::Error) -> Self {
        Self::Other(error)
    }
}

impl client::Handler for HostCheck {
    type Error = HandshakeError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, HandshakeError> {
        match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } if self.0.trusts(key) => Ok(true),
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                Err(HandshakeError::HostKey(Box::new(key.clone())))
            }
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}

pub(super) async fn connect(account: &Account) -> Result<(Handle<HostCheck>, SftpSession), UploadError> {
    let mut ssh = trusted_connection(account).await?;
    if !sign_in(&mut ssh, account).await? {
        // A connection that breaks while signing in is reported as a refusal too.
        if ssh.is_closed() {
            return Err(UploadError::no_answer("the connection closed while signing in"));
        }
        let remedy = format!(
            "Check `username`, and `private_key` or `password`, in the secret `{}`",
            account.secret_name
        );
        return Err(UploadError::permanent("refused the authentication", remedy));
    }
    let mut channel = ssh.channel_open_session().await?;
    channel.request_subsystem(true, "sftp").await?;
    while let Some(reply) = channel.wait().await {
        match reply {
            ChannelMsg::Success => break,
            ChannelMsg::Failure => {
                return Err(UploadError::permanent(
                    "offers this user no SFTP",
                    "Ask its operator to enable it",
                ));
            }
            _ => {}
        }
    }
    let config = russh_sftp::client::Config { request_timeout_secs: TIMEOUT.as_secs(), ..Default::default() };
    Ok((ssh, SftpSession::new_with_config(status::tolerant(channel.into_stream()), config).await?))
}

/// Adds to the library's algorithms those that OpenSSH's client also takes by default.
fn client_config(host_key_kinds: &[Algorithm]) -> Result<Config, russh::Error> {
    let mut preferred = Preferred { key: host_key_kinds.to_vec().into(), ..Preferred::DEFAULT };
    let curves = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    let slow = preferred.kex.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or(0);
    preferred.kex.to_mut().splice(slow..slow, curves);
    preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    let gex = GexParams::new(2048, 3072, 8192)?;
    Ok(Config { preferred, gex, nodelay: true, inactivity_timeout: Some(2 * TIMEOUT), ..Config::default() })
}

/// A server has several keys and shows one, so this asks for each kind that could match in turn.
async fn trusted_connection(account: &Account) -> Result<Handle<HostCheck>, UploadError> {
    let mut kinds: Vec<Algorithm> = Preferred::DEFAULT.key.to_vec();
    kinds.sort_by_key(|kind| !account.host_keys.may_trust(kind));
    let mut shown = Vec::new();
    loop {
        let config = client_config(&kinds)?;
        let address = (account.host.as_str(), account.port);
        match client::connect(Arc::new(config), address, HostCheck(account.host_keys.clone())).await {
            Ok(ssh) => return Ok(ssh),
            Err(HandshakeError::HostKey(key)) => {
                let offered = kinds.len();
                kinds.retain(|kind| account.host_keys.may_trust(kind) && !same_kind(kind, &key.algorithm()));
                shown.push(format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256)));
                if kinds.is_empty() || kinds.len() == offered {
                    break;
                }
            }
            Err(HandshakeError::Other(russh::Error::NoCommonAlgo { .. })) if !shown.is_empty() => break,
            Err(HandshakeError::Other(error)) => return Err(error.into()),
        }
    }
    Err(UploadError::permanent(
        format!("showed a host key that does not match ({}), and was sent nothing", shown.join(", ")),
        format!(
            "If its operator confirms that key, put it as `host_key` in the secret `{}`",
            account.secret_name
        ),
    ))
}

/// The key first, then the password: a server may want either, or both.
async fn sign_in(ssh: &mut Handle<HostCheck>, account: &Account) -> Result<bool, russh::Error> {
    let user = account.username.expose_secret();
    let first = match &account.private_key {
        Some(key) => {
            let hash = if key.algorithm().is_rsa() { ssh.best_supported_rsa_hash().await? } else { None };
            let hash = hash.unwrap_or(Some(HashAlg::Sha256));
            ssh.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?
        }
        None => ssh.authenticate_none(user).await?,
    };
    let AuthResult::Failure { remaining_methods, .. } = first else { return Ok(true) };
    let Some(password) = account.password.as_ref().map(ExposeSecret::expose_secret) else { return Ok(false) };
    if remaining_methods.contains(&MethodKind::Password) {
        return Ok(ssh.authenticate_password(user, password).await?.success());
    }
    if !remaining_methods.contains(&MethodKind::KeyboardInteractive) {
        return Ok(false);
    }
    // The password is given once: each wrong attempt brings the account nearer to being locked.
    let mut password = Some(password.to_owned());
    let mut dialogue = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    while let Dialogue::InfoRequest { prompts, .. } = &dialogue {
        let Some(answers) = prompts.iter().map(|_| password.take()).collect() else { return Ok(false) };
        dialogue = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(dialogue, Dialogue::Success))
}
