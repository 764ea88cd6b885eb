use std::io::{Read, Write};
use std::sync::Arc;

use duebridge_http_client::{HttpTransport, Limits, TransportError};
use duebridge_secrets::SapSecret;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, Stream};
use serde_json::{Value, json};

use crate::http::{get, read_head, serve};
use duebridge_testkit::script::assert_says;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn secret(&self) -> Value {
        let (certificate, key) = self.issue("collector");
        json!({"ca": self.0.pem(), "client_certificate": certificate.pem(), "client_key": key.serialize_pem()})
    }

    /// Calls a server that is certified as `name` and demands a client certificate.
    #[allow(deprecated, reason = "ring is the provider that the product uses")]
    fn call(&self, name: &str, secret: &Value) -> Result<u16, TransportError> {
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
        let (certificate, key) = self.issue(name);
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap())
            .unwrap();
        let (port, _) = serve(|mut socket| {
            let mut connection = ServerConnection::new(config.into()).unwrap();
            let mut stream = Stream::new(&mut connection, &mut socket);
            let _ = read_head(&mut stream).and_then(|_| stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n"));
            // Closing with bytes unread would reset the connection before the alert is seen.
            socket.read_to_end(&mut Vec::new())
        });
        let tls = SapSecret::parse("sap", &secret.to_string()).unwrap().tls;
        get(&HttpTransport::new(&tls, Limits::DATA), &format!("https://127.0.0.1:{port}/"))
            .map(|reply| reply.status)
    }
}

#[test]
fn a_private_authority_and_a_client_certificate_work_also_when_pasted_as_one_line() {
    let authority = Authority::new();
    let secret = authority.secret();
    let text = |field: &str| secret[field].as_str().unwrap();
    let pasted = json!({
        "ca": text("ca").replace('\n', " "),
        "client_certificate": (text("client_key").to_owned() + text("client_certificate")).replace('\n', "\\n"),
    });
    assert_eq!([&secret, &pasted].map(|secret| authority.call("127.0.0.1", secret).unwrap()), [204, 204]);
}

#[test]
fn a_failed_handshake_is_permanent_and_says_which_side_to_mend() {
    let authority = Authority::new();
    for (name, secret, words) in [
        ("127.0.0.1", json!({"api_key": "k"}), "not trusted"),
        ("127.0.0.1", Authority::new().secret(), "not trusted"),
        ("other.example", authority.secret(), "not trusted"),
        ("127.0.0.1", json!({"api_key": "k", "ca": authority.0.pem()}), "`client_certificate`"),
    ] {
        let Err(TransportError::Permanent(error)) = authority.call(name, &secret) else { panic!("{words}") };
        assert_says(error, &[words]);
    }
}

#[test]
fn a_key_that_is_not_the_certificates_is_refused_with_the_secret() {
    let mut secret = Authority::new().secret();
    secret["client_key"] = KeyPair::generate().unwrap().serialize_pem().into();
    assert_says(SapSecret::parse("sap", &secret.to_string()).unwrap_err(), &["cannot be used with"]);
}
