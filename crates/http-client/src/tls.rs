use std::fmt;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// Whom to trust, and the certificate to show. By default: the public authorities, and none.
#[derive(Clone, Default)]
pub struct Tls {
    roots: Option<Vec<Certificate<'static>>>,
    identity: Option<ClientCert>,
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
        Ok(Self { roots: roots.as_deref().map(for_ureq), identity })
    }

    pub(crate) fn config(&self) -> TlsConfig {
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider()))
            .root_certs(self.roots.as_deref().map_or(RootCerts::WebPki, RootCerts::new_with_certs))
            .client_cert(self.identity.clone())
            .build()
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn identity(chain: &str, key: &str) -> Result<ClientCert, String> {
    let chain = certificates("client_certificate", chain)?;
    let key = with_line_breaks(key);
    let (Ok(der), Ok(key)) =
        (PrivateKeyDer::from_pem_slice(key.as_bytes()), PrivateKey::from_pem(key.as_bytes()))
    else {
        return Err(
            "has no `client_key` in PEM form without a passphrase. Write one with `openssl pkey`".into()
        );
    };
    let identity = ClientCert::new_with_certs(&for_ureq(&chain), key);
    // ureq panics on a pair that rustls refuses.
    CertifiedKey::from_der(chain, der, &provider()).map_err(|error| {
        format!(
            "has a `client_key` that cannot be used with its `client_certificate` ({error}). Give the key of the \
             first certificate: RSA of 2048 bits or more, P-256, P-384 or Ed25519"
        )
    })?;
    Ok(identity)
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

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
