//! A transport that gives prepared replies, the last of them for ever.

use std::sync::{Arc, Mutex};

use duebridge_clock::ManualClock;
use duebridge_http_client::{Request, Response, Transport, TransportError};

pub type Reply = Result<(u16, &'static str), TransportError>;

pub struct Script {
    replies: Vec<Reply>,
    /// Each request as its URL, headers and body, one to a line.
    seen: Mutex<Vec<String>>,
}

impl Script {
    pub fn new(replies: &[Reply]) -> Arc<Self> {
        Arc::new(Self { replies: replies.into(), seen: Mutex::default() })
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

impl Transport for Script {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let mut seen = self.seen.lock().unwrap();
        let reply = self.replies[seen.len().min(self.replies.len() - 1)].clone();
        let headers: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        seen.push(format!("{:?} {}\n{headers}{}", request.method, request.url, request.body.escape_ascii()));
        reply.map(|(status, body)| Response::new(status, Vec::new(), body.into()))
    }
}

pub fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new("2026-03-02T05:00:00Z".parse().unwrap()))
}

pub fn reset() -> Reply {
    Err(TransportError::Transient("connection reset".into()))
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
