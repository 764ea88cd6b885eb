//! Sends the stored messages, signed as in the Standard Webhooks specification: in order, and each
//! until it is taken or refused for good.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_config::{Invalid, check_http_url};
use duebridge_http_client::{HttpTransport, Limits, Method, Request, Tls, Transport};
use jiff::{SignedDuration, Timestamp};
use prometheus_client::metrics::counter::Counter;
use ring::hmac;
use serde::Deserialize;

use crate::db::{Database, Row, params};

/// How long other servers leave a message to the one that is sending it. The transport must give up sooner.
const CLAIM: SignedDuration = SignedDuration::from_secs(30);

/// The answers that find fault with one message. Any other, such as 401 or 404, would meet the next one too.
const REFUSALS: [u16; 5] = [400, 409, 413, 415, 422];
/// Up to this age a refused message is repeated, since many receivers answer 400 while a secret is being changed.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// Where changes are announced.
pub struct Webhook {
    url: String,
    key: hmac::Key,
    transport: HttpTransport,
}

impl Webhook {
    /// `secret` is `whsec_` and the key in Base64, or else the key itself.
    pub fn new(url: &str, secret: &str) -> Result<Self, Invalid> {
        let mut faults = Invalid::default();
        faults.check("--webhook-url", check_http_url(url.split('?').next().unwrap_or_default(), true));
        let key = match secret.trim().strip_prefix("whsec_") {
            Some(encoded) => STANDARD.decode(encoded).unwrap_or_default(),
            None => secret.trim().into(),
        };
        let remedy = "the webhook's secret must be at least 16 bytes, and Base64 after any `whsec_`; \
                      `openssl rand -hex 32` makes one";
        faults.require(key.len() >= 16, "", remedy);
        let transport = HttpTransport::new(&Tls::default(), Limits::CONTROL);
        faults.into_result().map(|()| Self {
            url: url.into(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &key),
            transport,
        })
    }

    /// Gives the status of the answer.
    fn send(&self, id: &str, body: &str) -> Result<u16, String> {
        let timestamp = Timestamp::now().as_second().to_string();
        let signature = hmac::sign(&self.key, format!("{id}.{timestamp}.{body}").as_bytes());
        let signature = format!("v1,{}", STANDARD.encode(signature));
        let headers = [
            ("content-type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp),
            ("webhook-signature", &signature),
        ];
        let request =
            Request { method: Method::Post, url: &self.url, headers: &headers, body: body.as_bytes() };
        self.transport.call(&request).map(|response| response.status).map_err(|error| {
            // The path and query of such an address are often a secret.
            let cause = error.to_string().replace(&self.url, "its address");
            format!("the receiver cannot be reached: {cause}")
        })
    }
}

/// A part of a message's body.
#[derive(Deserialize)]
struct Heading {
    r#type: String,
    timestamp: Timestamp,
    data_handler_id: String,
}

/// Sends the stored messages, if there is a webhook.
pub(crate) struct Announcer {
    pub db: Database,
    pub webhook: Option<Webhook>,
    pub given_up: Counter,
}

impl Announcer {
    /// Whether there was one to send. Claims go by the real time, as the receiver does.
    pub(crate) fn send_next(&self) -> Result<bool, String> {
        let Some(webhook) = &self.webhook else { return Ok(false) };
        let write = |statement: &str, values: &[_]| {
            self.db.write(|sql| sql.any(statement, values)).map_err(|e| e.to_string())
        };
        let oldest = "SELECT id, body, claimed_until, seq FROM control_webhooks ORDER BY seq LIMIT 1";
        let read =
            |row: Row| Ok((row.get::<String>(0)?, row.get::<String>(1)?, row.time(2)?, row.get::<i64>(3)?));
        let oldest = self.db.read(|sql| sql.one(oldest, &[], read)).map_err(|e| e.to_string())?;
        let Some((ref id, ref body, claimed_until, seq)) = oldest else { return Ok(false) };
        let now = Timestamp::now();

        // A claim from far ahead was made before the clock stepped back.
        let claimed = now < claimed_until && claimed_until <= now + CLAIM * 2;
        let claim = "UPDATE control_webhooks SET claimed_until = $4 WHERE seq = $1 AND id = $2 AND claimed_until = $3 RETURNING seq";
        if claimed || !write(claim, params![seq, id, claimed_until, now + CLAIM])? {
            return Ok(false);
        }
        let sent = webhook.send(id, body).and_then(|status| self.judge_answer(status, id, body));
        match sent {
            Ok(()) => write("DELETE FROM control_webhooks WHERE seq = $1 AND id = $2", params![seq, id])?,
            Err(_) => write(claim, params![seq, id, now + CLAIM, 0_i64])?,
        };
        sent.map(|()| true)
    }

    /// `Ok` if the message is done with: taken, or given up so that it holds up no others.
    fn judge_answer(&self, status: u16, id: &str, body: &str) -> Result<(), String> {
        if (200..300).contains(&status) {
            return Ok(());
        }
        if REFUSALS.contains(&status)
            && let Ok(Heading { r#type: kind, timestamp, data_handler_id }) = serde_json::from_str(body)
            && self.db.now().duration_since(timestamp) >= PATIENCE
        {
            tracing::error!(
                id,
                kind,
                data_handler_id,
                status,
                "a message is given up; see the receiver's log for why it refuses it"
            );
            self.given_up.inc();
            return Ok(());
        }
        Err(format!("the receiver answered {status}; it must answer 2xx"))
    }
}
