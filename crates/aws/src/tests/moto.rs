//! The contracts against another's reading of AWS's protocols, which also checks every signature.

use std::sync::Arc;

use duebridge_net::{HttpTransport, Limits, Method, Tls};
use duebridge_ports::SystemClock;
use duebridge_ports::contract::{check_archive, check_lease_expiry, check_store};
use serde_json::{Value, json};

use crate::client::{Call, Service};
use crate::{Aws, DynamoStore, S3Archive};

fn moto() -> Aws {
    let url = std::env::var("DUEBRIDGE_TEST_MOTO").expect("run by `cargo xtask interop aws-store`");
    Aws::stand_in(
        Arc::new(HttpTransport::new(&Tls::default(), Limits::DATA)),
        Arc::new(SystemClock),
        Some(&url),
    )
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn dynamodb_keeps_the_stores_contract() {
    let table = json!({
        "TableName": "contract",
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}, {"AttributeName": "sk", "AttributeType": "S"}],
    });
    moto().json::<Value>(Service::DynamoDb, "CreateTable", &table).unwrap();
    let store = DynamoStore::open(moto(), "contract", 2).unwrap();
    check_lease_expiry(&store, &std::thread::sleep);
    check_store(&store);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn s3_keeps_the_archives_contract() {
    let aws = moto();
    let body = b"<CreateBucketConfiguration><LocationConstraint>eu-central-1</LocationConstraint></CreateBucketConfiguration>";
    let url = &aws.bucket_url("contract");
    aws.send(&Call {
        service: Service::S3,
        action: "CreateBucket",
        method: Method::Put,
        url,
        headers: &[],
        body,
    })
    .unwrap();
    check_archive(&S3Archive::new(aws, "contract"));
}
