use std::fmt;
use std::sync::Arc;

use duebridge_tls::{Verify, client_config, provider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig};

use crate::transport::TransportError;

/// Whom to trust, and the certificate to show. By default: the public and the system's authorities, and none.
#[derive(Clone, Default)]
pub struct Tls {
    roots: Option<Vec<CertificateDer<'static>>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

impl Tls {
    /// The key may also stand in the certificate's text. An error continues "the secret ...".
    pub fn from_pem(ca: Option<&str>, chain: Option<&str>, key: Option<&str>) -> Result<Self, String> {
        let roots = ca.map(|pem| certificates("ca", pem)).transpose()?;
        let identity = match (chain, key) {
            (Some(chain), key) => Some(identity(chain, key.unwrap_or(chain))?),
            (None, Some(_)) => return Err("has a `client_key` but no `client_certificate`. Add it".into()),
            (None, None) => None,
        };
        Ok(Self { roots, identity: identity.map(Arc::new) })
    }

    pub fn has_client_certificate(&self) -> bool {
        self.identity.is_some()
    }

    pub(crate) fn config(&self) -> ClientConfig {
        let builder = client_config(Verify::IssuerAndName, self.roots.clone());
        match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        }
    }
}

fn identity(chain: &str, key: &str) -> Result<CertifiedKey, String> {
    let chain = certificates("client_certificate", chain)?;
    let key = PrivateKeyDer::from_pem_slice(with_line_breaks(key).as_bytes())
        .map_err(|_| "has no `client_key` in PEM form without a passphrase. Write one with `openssl pkey`")?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
        format!(
            "has a `client_key` that cannot be used with its `client_certificate` ({error}). Give the key of the \
             first certificate: RSA of 2048 bits or more, P-256, P-384 or Ed25519"
        )
    })
}

fn certificates(field: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_slice_iter(with_line_breaks(pem).as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| {
            format!("has a `{field}` that holds no certificate. Give the PEM text itself, not a path")
        })
}

/// Pasting into a one-line form field turns PEM's line breaks into spaces or a literal `\n`.
fn with_line_breaks(pem: &str) -> String {
    let mut out = String::new();
    for part in pem.replace("\\r", "").replace("\\n", "\n").split("-----") {
        if part.starts_with("BEGIN ") || part.starts_with("END ") {
            out.extend(["-----", part, "-----\n"]);
        } else {
            out.extend(part.split_whitespace().flat_map(|line| [line, "\n"]));
        }
    }
    out
}

pub(crate) fn explain_tls(error: &rustls::Error) -> TransportError {
    use rustls::AlertDescription::InternalError;
    TransportError::Permanent(match error {
        rustls::Error::InvalidCertificate(cause) => {
            format!("the server's certificate is not trusted ({error}); {}", certificate_remedy(cause))
        }
        rustls::Error::AlertReceived(InternalError) | rustls::Error::DecryptError => {
            return TransportError::Transient(format!("TLS failed ({error})"));
        }
        rustls::Error::AlertReceived(_) => format!(
            "the server refused the TLS handshake ({error}); if it wants a client certificate, check \
             `client_certificate` and `client_key` in the secret"
        ),
        _ => format!("TLS failed ({error}); see that this port speaks HTTPS with TLS 1.2 or newer"),
    })
}

fn certificate_remedy(cause: &CertificateError) -> &'static str {
    use CertificateError::*;
    match cause {
        Expired | ExpiredContext { .. } => "it has expired, so ask the server's operator to renew it",
        NotValidYet | NotValidYetContext { .. } => "it is not valid yet, so check this machine's clock",
        NotValidForName | NotValidForNameContext { .. } => {
            "call the server by a name in its `subjectAltName`; if it has none, give the certificate itself as `ca` \
             in the secret, and call the server by the certificate's common name"
        }
        UnknownIssuer | BadSignature => {
            "if a private authority issued it, give that authority's certificate as `ca` in the secret, or add it to \
             the system's store or SSL_CERT_FILE; if it is self-signed, give the certificate itself"
        }
        _ => "if it is self-signed or of X.509 version 1, give that very certificate as `ca` in the secret",
    }
}
