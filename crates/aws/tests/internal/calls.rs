use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use duebridge_collector::RunError;
use duebridge_engine::store::Archive;
use duebridge_http_client::{Response, TransportError};
use duebridge_secrets::{ExposeSecret, SecretSource};

use super::{aws_that, reply};
use crate::invoke::Invoker;
use crate::wire::Command;
use crate::{Aws, S3Archive, SecretsManager};

fn s3_error(code: &str, message: &str) -> String {
    format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>{message}</Message></Error>")
}

#[test]
fn a_bucket_is_addressed_by_its_own_host_over_tls() {
    let aws = aws_that(|request| Ok(reply(200, request.url)));
    let url = S3Archive::new(aws, "pages").get("raw/1.zst").unwrap().unwrap();
    assert!(url.starts_with(b"https://pages.s3.eu-central-1.amazonaws.com/raw/1.zst"));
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
    let error =
        SecretsManager::new(&aws_that(move |_| Ok(reply(400, body)))).get("sap").unwrap_err().to_string();
    assert!(error.contains("InvalidSignatureException") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_secret_is_read_as_text_or_as_bytes() {
    for body in [r#"{"SecretString": "{}"}"#, r#"{"SecretBinary": "e30="}"#] {
        let secret = SecretsManager::new(&aws_that(move |_| Ok(reply(200, body)))).get("sap").unwrap();
        assert_eq!(secret.expose_secret(), "{}");
    }
}

#[test]
fn a_secret_without_a_value_is_named() {
    let aws = aws_that(|_| Ok(reply(400, r#"{"__type": "ResourceNotFoundException", "Message": "No"}"#)));
    let error = SecretsManager::new(&aws).get("prod/sap").unwrap_err().to_string();
    assert!(error.starts_with("the secret `prod/sap` has no value"), "{error}");
}

fn lambda_error(status: u16, code: &str) -> Response {
    Response::new(status, vec![("x-amzn-errortype".into(), code.into())], br#"{"message": "Wait"}"#.to_vec())
}

fn ask(aws: Aws) -> Result<String, RunError> {
    let arn = "arn:aws:lambda:eu-central-1:111122223333:function:stack-operator";
    Invoker::new(aws, Duration::from_secs(60), |_| {}).ask(arn, &Command::StateMachine)
}

#[test]
fn a_function_that_is_not_ready_is_waited_for_and_called_by_its_arn() {
    let calls = AtomicU32::new(0);
    let aws = aws_that(move |request| {
        assert!(request.url.contains("111122223333"), "{}", request.url);
        Ok(match calls.fetch_add(1, SeqCst) {
            0 => lambda_error(502, "ResourceNotReadyException"),
            1..9 => lambda_error(409, "ResourceConflictException"),
            9 => lambda_error(429, "TooManyRequestsException"),
            _ => reply(200, r#"{"Ok": "machine"}"#),
        })
    });
    assert_eq!(ask(aws).unwrap(), "machine");
}

#[test]
fn a_function_that_never_gets_ready_is_given_up_with_a_remedy() {
    let error = ask(aws_that(|_| Ok(lambda_error(502, "ResourceNotReadyException")))).unwrap_err();
    assert!(error.to_string().contains("free addresses"), "{error}");
}

#[test]
fn a_command_whose_answer_was_lost_is_not_given_again() {
    let calls = AtomicU32::new(0);
    let aws = aws_that(move |_| {
        assert_eq!(calls.fetch_add(1, SeqCst), 0);
        Err(TransportError::Transient("reset".into()))
    });
    assert!(ask(aws).unwrap_err().to_string().contains("did not answer lambda:InvokeFunction: reset"));
}
