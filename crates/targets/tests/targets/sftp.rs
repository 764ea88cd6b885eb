//! What needs no server.

use std::sync::Arc;

use duebridge_clock::ManualClock;
use duebridge_config::{Delivery, DeliveryMethod, Retry};
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_secrets::{LoaderSecret, SecretError};
use serde_json::{Value, json};

const FINGERPRINT: &str = "SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU";

pub fn target(url: &str, secret: &Value, attempts: u32) -> Result<Arc<dyn Target>, SecretError> {
    let delivery = Delivery { method: DeliveryMethod::Sftp, url: url.into(), ..Delivery::default() };
    target_of(delivery, secret, attempts)
}

pub fn target_of(delivery: Delivery, secret: &Value, attempts: u32) -> Result<Arc<dyn Target>, SecretError> {
    let secret = LoaderSecret::parse("loader", &secret.to_string())?;
    let clock = Arc::new(ManualClock::new(jiff::Timestamp::UNIX_EPOCH));
    Ok(duebridge_targets::delivery(&delivery, &Retry { attempts, ..Retry::default() }, secret, clock)?.1)
}

/// Sends two rows.
pub fn send(target: &dyn Target, sequence: u64, body: &[u8]) -> Result<(), String> {
    match target.send(&Batch::new("debtors", sequence, "k3y", 2, body)) {
        Answer::Accepted { accepted: 2, rejected } if rejected.is_empty() => Ok(()),
        Answer::Unavailable { error } => Err(error),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_unusable_secret_is_named_before_anything_connects() {
    for (field, value, remedy) in [
        ("username", Value::Null, "`username`"),
        ("password", Value::Null, "neither `private_key` nor `password`"),
        ("host_key", Value::Null, "ssh-keyscan -p 2222 127.0.0.1"),
        ("host_key", json!("MD5:d4:1d:8c"), "`host_key`"),
        ("host_key", json!(format!("@revoked {FINGERPRINT}")), "`host_key`"),
        ("private_key", json!("/home/me/hunter2"), "cannot be read"),
        ("origin", json!("sftp://127.0.0.1"), "bound to the origin"),
    ] {
        let mut secret = json!({"username": "someone", "password": "hunter2", "host_key": FINGERPRINT});
        secret[field] = value;
        let message = target("sftp://127.0.0.1:2222/in", &secret, 1).err().expect(field).to_string();
        assert!(message.contains(remedy) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_server_that_hangs_up_is_tried_again() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("sftp://{}/in", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().take(3).for_each(drop));
    let secret = json!({"username": "someone", "password": "hunter2", "host_key": FINGERPRINT});
    let message = send(&*target(&url, &secret, 3).unwrap(), 1, b"x").unwrap_err();
    assert!(message.contains("after 3 attempts"), "{message}");
}
