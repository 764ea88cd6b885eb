//! Certificates that curl takes once it is given them, and rustls alone does not.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use duebridge_http_client::{HttpTransport, Limits, Tls};
use duebridge_testkit::script::assert_says;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, Stream, SupportedProtocolVersion};
use x509_cert::der::{Decode, Encode};

use crate::http::{get, read_head, serve};

struct Server {
    certificate: Vec<u8>,
    key: KeyPair,
}

impl Server {
    /// Self-signed and marked as an authority, as `openssl req -x509` makes it.
    fn new(common_name: &str, alternative_names: &[&str], last_year: i32) -> Self {
        let names: Vec<String> = alternative_names.iter().map(|name| name.to_string()).collect();
        let mut params = CertificateParams::new(names).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        Self { certificate: params.self_signed(&key).unwrap().der().to_vec(), key }
    }

    fn version_1(self) -> Self {
        let mut parsed = x509_cert::Certificate::from_der(&self.certificate).unwrap();
        parsed.tbs_certificate.version = x509_cert::Version::V1;
        parsed.tbs_certificate.extensions = None;
        Self { certificate: parsed.to_der().unwrap(), ..self }
    }

    fn pem(&self) -> String {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(&self.certificate)
        )
    }

    fn url(&self, version: &'static SupportedProtocolVersion) -> String {
        let provider = duebridge_tls::provider();
        let key =
            provider.key_provider.load_private_key(self.key.serialize_der().try_into().unwrap()).unwrap();
        let identity = SingleCertAndKey::from(CertifiedKey::new(vec![self.certificate.clone().into()], key));
        let config =
            ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&[version]).unwrap();
        let config = config.with_no_client_auth().with_cert_resolver(Arc::new(identity));
        let (port, _) = serve(|mut socket| {
            let mut connection = ServerConnection::new(config.into()).unwrap();
            let mut stream = Stream::new(&mut connection, &mut socket);
            let _ = read_head(&mut stream).and_then(|_| stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n"));
            socket.read_to_end(&mut Vec::new())
        });
        format!("https://127.0.0.1:{port}/")
    }

    fn call(&self, trusted: &Self, version: &'static SupportedProtocolVersion) -> Result<u16, String> {
        let tls = Tls::from_pem(Some(&trusted.pem()), None, None).unwrap();
        let reply = get(&HttpTransport::new(&tls, Limits::DATA), &self.url(version));
        reply.map(|reply| reply.status).map_err(|error| error.to_string())
    }
}

fn unusual() -> [Server; 3] {
    let without_names = || Server::new("127.0.0.1", &[], 2200);
    [Server::new("sap", &["127.0.0.1"], 2200), without_names(), without_names().version_1()]
}

#[test]
fn the_very_certificate_connects_and_its_twin_does_not() {
    for (server, twin) in unusual().into_iter().zip(unusual()) {
        for version in [&TLS12, &TLS13] {
            assert_eq!(server.call(&server, version), Ok(204));
            assert_says(twin.call(&server, version).unwrap_err(), &["not trusted", "`ca`"]);
        }
    }
}

#[test]
fn the_certificate_without_its_key_does_not_connect() {
    for server in unusual() {
        let other_key = Server { certificate: server.certificate.clone(), key: KeyPair::generate().unwrap() };
        assert!([&TLS12, &TLS13].iter().all(|version| other_key.call(&server, version).is_err()));
    }
}

#[test]
fn its_dates_and_its_name_still_count() {
    for (server, remedy) in [
        (Server::new("127.0.0.1", &[], 2020), "renew it"),
        (Server::new("other.example", &[], 2200).version_1(), "common name"),
        (Server::new("127.0.0.1", &["other.example"], 2200), "`subjectAltName`"),
    ] {
        assert_says(server.call(&server, &TLS13).unwrap_err(), &[remedy]);
    }
}

/// The variable is read once by a process, so the test calls itself in a new one.
#[test]
fn what_ssl_cert_file_names_is_trusted_by_default() {
    if let Ok(url) = std::env::var("DUEBRIDGE_TEST_URL") {
        return assert_eq!(
            get(&HttpTransport::new(&Tls::default(), Limits::DATA), &url).unwrap().status,
            204
        );
    }
    let [server, ..] = unusual();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, server.pem()).unwrap();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .arg("what_ssl_cert_file")
        .env("SSL_CERT_FILE", file.path())
        .env("DUEBRIDGE_TEST_URL", server.url(&TLS13));
    assert_says(String::from_utf8_lossy(&child.output().unwrap().stdout), &["ok. 1 passed"]);
}
