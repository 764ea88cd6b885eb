//! Whose certificates the server may show.

use std::path::Path;

use duebridge_tls::{Verify, client_config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) fn connector(
    verify: Verify,
    root_certificate: Option<&Path>,
) -> Result<MakeRustlsConnect, String> {
    // Anybody can get a certificate from a public issuer.
    if verify == Verify::Issuer && root_certificate.is_none() {
        return Err(
            "`sslmode=verify-ca` needs the issuer's certificate. Add `sslrootcert=FILE` to the URL".into()
        );
    }
    let trusted = root_certificate.map(certificates).transpose()?;
    Ok(MakeRustlsConnect::new(client_config(verify, trusted).with_no_client_auth()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        format!("cannot use `sslrootcert` {}: {cause}. Give a PEM file of certificates", path.display())
    };
    let found: Vec<_> =
        CertificateDer::pem_file_iter(path).map_err(|error| unreadable(&error))?.flatten().collect();
    if found.is_empty() { Err(unreadable(&"it holds no certificate")) } else { Ok(found) }
}
