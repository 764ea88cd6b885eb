use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use duebridge_engine::store::Archive;
use duebridge_http_client::TransportError;
use duebridge_secrets::{ExposeSecret, SecretSource};

use super::{aws_that, reply};
use crate::{S3Archive, SecretsManager};

fn s3_error(code: &str, message: &str) -> String {
    format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>{message}</Message></Error>")
}

#[test]
fn a_bucket_is_addressed_by_its_own_host_over_tls() {
    let aws = aws_that(|request| Ok(reply(200, request.url)));
    let url = S3Archive::new(aws, "pages").get("raw/1.zst").unwrap().unwrap();
    assert_eq!(url, b"https://pages.s3.eu-central-1.amazonaws.com/raw/1.zst");
}

#[test]
fn a_name_outside_the_archives_grammar_causes_no_call() {
    let archive = S3Archive::new(aws_that(|request| panic!("{} was called", request.url)), "pages");
    for name in ["", "raw/../x", "raw/x?acl", "raw/a b"] {
        assert!(
            archive.put(name, b"").is_err() && archive.get(name).is_err() && archive.delete(name).is_err()
        );
    }
}

#[test]
fn passing_trouble_is_waited_out() {
    let calls = AtomicU32::new(0);
    let aws = aws_that(move |_| match calls.fetch_add(1, SeqCst) {
        0 => Ok(reply(503, s3_error("SlowDown", "Please reduce your request rate."))),
        1 => Err(TransportError::Transient("reset".into())),
        2 => Ok(reply(502, "<html>Bad Gateway")),
        _ => Ok(reply(200, "page")),
    });
    assert_eq!(S3Archive::new(aws, "pages").get("raw/1").unwrap().unwrap(), b"page");
}

#[test]
fn a_missing_bucket_is_not_a_missing_blob() {
    let get = |code: &'static str| {
        S3Archive::new(aws_that(move |_| Ok(reply(404, s3_error(code, "Gone")))), "b").get("a")
    };
    assert_eq!(get("NoSuchKey").unwrap(), None);
    assert!(get("NoSuchBucket").unwrap_err().to_string().contains("that the stack is deployed"));
}

#[test]
fn a_page_that_is_no_listing_is_not_an_empty_one() {
    let archive = S3Archive::new(aws_that(|_| Ok(reply(200, "<html><body>Sign in</body></html>"))), "b");
    assert!(archive.list("outbox/", None, 9).unwrap_err().to_string().contains("could not be understood"));
}

#[test]
fn a_denial_names_the_action_and_is_not_repeated() {
    let calls = AtomicU32::new(0);
    let aws = aws_that(move |_| {
        assert_eq!(calls.fetch_add(1, SeqCst), 0);
        Ok(reply(403, s3_error("AccessDenied", "Access Denied")))
    });
    let error = S3Archive::new(aws, "b").put("outbox/1", b"").unwrap_err().to_string();
    assert!(error.contains("s3:PutObject") && error.contains("Allow the action"), "{error}");
}

#[test]
fn a_request_that_aws_quotes_back_stays_out_of_the_error() {
    let body = r#"{"__type": "a#InvalidSignatureException", "message": "No match.\n\nx-amz-security-token:hunter2"}"#;
    let error = SecretsManager(aws_that(move |_| Ok(reply(400, body)))).get("sap").unwrap_err().to_string();
    assert!(error.contains("InvalidSignatureException") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_secret_is_read_as_text_or_as_bytes() {
    for body in [r#"{"SecretString": "{}"}"#, r#"{"SecretBinary": "e30="}"#] {
        let secret = SecretsManager(aws_that(move |_| Ok(reply(200, body)))).get("sap").unwrap();
        assert_eq!(secret.expose_secret(), "{}");
    }
}

#[test]
fn a_secret_without_a_value_is_named() {
    let aws = aws_that(|_| Ok(reply(400, r#"{"__type": "ResourceNotFoundException", "Message": "No"}"#)));
    let error = SecretsManager(aws).get("prod/sap").unwrap_err().to_string();
    assert!(error.starts_with("the secret `prod/sap` has no value"), "{error}");
}
