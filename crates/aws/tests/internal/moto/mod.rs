//! Tests against moto: another's reading of AWS's protocols, behind a check of every signature.

mod released;
mod stack;

use std::sync::Arc;

use duebridge_clock::{Clock, SystemClock};
use duebridge_http_client::{HttpTransport, Limits, Method, Tls};
use duebridge_testkit::contract::{check_archive, check_lease_expiry, check_store};
use serde_json::{Value, json};

use crate::client::{Call, Service};
use crate::{Aws, S3Archive};

fn connect() -> Aws {
    connect_with(Arc::new(SystemClock))
}

fn connect_with(clock: Arc<dyn Clock>) -> Aws {
    let url = std::env::var("DUEBRIDGE_TEST_MOTO").expect("run by `cargo xtask interop aws-store`");
    Aws::stand_in(Arc::new(HttpTransport::new(&Tls::default(), Limits::DATA)), clock, Some(&url))
}

fn create_table(name: &str) {
    let table = json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}, {"AttributeName": "sk", "AttributeType": "S"}],
    });
    connect().json::<Value>(Service::DynamoDb, "CreateTable", &table).unwrap();
}

fn create_bucket(name: &str) {
    let body = b"<CreateBucketConfiguration><LocationConstraint>eu-central-1</LocationConstraint></CreateBucketConfiguration>";
    put_to_s3(name, body);
}

/// `path` is a bucket, or an object in one.
fn put_to_s3(path: &str, body: &[u8]) {
    let aws = connect();
    let (url, headers) = (&aws.bucket_url(path), &[("content-type", "application/octet-stream")]);
    aws.send(&Call { service: Service::S3, action: "Put", method: Method::Put, url, headers, body }).unwrap();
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
