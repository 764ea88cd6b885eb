//! Tests against moto: another's reading of AWS's protocols, behind a check of every signature.

mod released;
mod stack;

use std::sync::Arc;

use duebridge_clock::{Clock, SystemClock};
use duebridge_http_client::{HttpTransport, Limits, Method, Request, Tls, Transport};
use duebridge_testkit::contract::{check_archive, check_lease_expiry, check_store};
use serde_json::{Value, json};

use crate::{Aws, S3Archive};

fn connect() -> Aws {
    connect_with(Arc::new(SystemClock))
}

fn connect_with(clock: Arc<dyn Clock>) -> Aws {
    Aws::stand_in(Arc::new(HttpTransport::new(&Tls::default(), Limits::DATA)), clock, Some(&url()))
}

fn url() -> String {
    std::env::var("DUEBRIDGE_TEST_MOTO").expect("run by `cargo xtask interop aws-store`")
}

/// Goes past the SDK. moto reads the service and the region from a signature, and checks nothing else in it.
fn send(service: &str, method: Method, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let scope = format!("AWS4-HMAC-SHA256 Credential=testing/20261225/eu-central-1/{service}/aws4_request");
    let headers = &[headers, &[("authorization", &scope)]].concat();
    let request = Request { method, url: &format!("{}/{path}", url()), headers, body };
    let reply = HttpTransport::new(&Tls::default(), Limits::DATA).call(&request).unwrap();
    assert_eq!(reply.status, 200, "{}", String::from_utf8_lossy(&reply.body));
    reply.body
}

fn json_call(service: &str, target: &str, input: &Value) -> Value {
    let headers = [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", target)];
    serde_json::from_slice(&send(service, Method::Post, "", &headers, input.to_string().as_bytes())).unwrap()
}

fn dynamodb(action: &str, input: &Value) -> Value {
    json_call("dynamodb", &format!("DynamoDB_20120810.{action}"), input)
}

fn create_table(name: &str) {
    let table = json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}, {"AttributeName": "sk", "AttributeType": "S"}],
    });
    dynamodb("CreateTable", &table);
}

fn create_bucket(name: &str) {
    let body = b"<CreateBucketConfiguration><LocationConstraint>eu-central-1</LocationConstraint></CreateBucketConfiguration>";
    put_to_s3(name, body);
}

/// `path` is a bucket, or an object in one.
fn put_to_s3(path: &str, body: &[u8]) {
    send("s3", Method::Put, path, &[("content-type", "application/octet-stream")], body);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn dynamodb_keeps_the_stores_contract() {
    create_table("contract");
    let store = crate::dynamo::open(connect(), "contract", 2).unwrap();
    check_lease_expiry(&store, &std::thread::sleep);
    check_store(&store);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn s3_keeps_the_archives_contract() {
    create_bucket("contract");
    check_archive(&S3Archive::new(connect(), "contract"));
}
