//! Errors as API Management and SAP Gateway word them.

use serde_json::{Value, json};

use super::schema::Version;
use crate::http::Reply;

fn fault(code: &str, text: &str) -> Value {
    json!({"faultstring": text, "detail": {"errorcode": code}})
}

fn fault_reply(status: u16, code: &str, text: &str) -> Reply {
    Reply::json(status, &json!({"fault": fault(code, text)}))
}

pub(crate) fn spike_arrest(status: u16) -> Reply {
    fault_reply(status, "policies.ratelimit.SpikeArrestViolation", "Spike arrest violation")
}

pub(crate) fn quota_exceeded(status: u16) -> Reply {
    fault_reply(status, "policies.ratelimit.QuotaViolation", "Rate limit quota violation")
}

/// This one arrives as JSON inside a string.
pub(crate) fn too_big_body() -> Reply {
    Reply::json(502, &json!({"fault": fault("protocol.http.TooBigBody", "Body buffer overflow").to_string()}))
}

pub(crate) fn timeout() -> Reply {
    fault_reply(504, "messaging.adaptors.http.flow.GatewayTimeout", "Gateway Timeout")
}

pub(super) fn too_long_url() -> Reply {
    fault_reply(414, "protocol.http.TooBigLine", "The request line is longer than 7 KB")
}

pub(super) fn invalid_api_key() -> Reply {
    fault_reply(401, "oauth.v2.InvalidApiKey", "Invalid ApiKey")
}

/// `serial` makes the transaction id, which so differs between requests and not between test runs.
pub(super) fn error(version: Version, status: u16, message: &str, serial: u64) -> Reply {
    let (code, transaction) = (format!("SANDBOX/{status}"), format!("5A4DB0C5{serial:024X}"));
    let error = match version {
        Version::V2 => json!({
            "code": code,
            "message": {"lang": "en", "value": message},
            "innererror": {"transactionid": transaction, "errordetails": []},
        }),
        Version::V4 => json!({
            "code": code,
            "message": message,
            "innererror": {"ErrorDetails": {"@SAP__common.TransactionId": transaction}},
        }),
    };
    Reply::json(status, &json!({"error": error}))
}

/// A request that the service refuses.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }
}
