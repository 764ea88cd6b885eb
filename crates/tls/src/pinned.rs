//! A server's certificate that the operator has given us itself, in place of its issuer's.
//!
//! Such certificates are often self-signed, of X.509 version 1 or without `subjectAltName`. rustls refuses all three,
//! and curl takes them. As in curl, the dates and the name must still be right.

use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_CE_SUBJECT_ALT_NAME;

pub(crate) fn verify(der: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), Error> {
    let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate;
    if now.as_secs() < certificate.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > certificate.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    if certificate.extensions.iter().flatten().any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME) {
        return rustls::client::verify_server_name(&ParsedCertificate::try_from(der)?, name);
    }
    let attributes = certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let presented: Vec<String> = attributes
        .filter(|attribute| attribute.oid == COMMON_NAME)
        .map(|attribute| String::from_utf8_lossy(attribute.value.value()).to_ascii_lowercase())
        .collect();
    let host = name.to_str().to_ascii_lowercase();
    let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
    if presented.contains(&host) || wildcard.is_some_and(|wildcard| presented.contains(&wildcard)) {
        return Ok(());
    }
    Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into())
}
