//! HTTP without sockets.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub method: &'a str,
    /// Path and query, as sent.
    pub target: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, url: &'a str, headers: &'a [(&'a str, &'a str)], body: &'a [u8]) -> Self {
        let target = match url.split_once("://") {
            Some((_, rest)) if !url.starts_with('/') => rest.find('/').map_or("/", |start| &rest[start..]),
            _ => url,
        };
        // A fragment never reaches a server, so an unescaped `#` cuts the query here as it would there.
        let target = target.split_once('#').map_or(target, |(target, _)| target);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self { method, target, path, query, headers, body }
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    /// An empty body counts as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, String> {
        let body = if self.body.is_empty() { b"{}" } else { self.body };
        serde_json::from_slice(body).map_err(|error| format!("cannot read the JSON body: {error}"))
    }

    /// Names and values, unescaped. As at SAP's gateway, a `+` stays a plus.
    pub fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        self.query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (unescape(name), unescape(value))
        })
    }
}

pub(crate) fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    /// Names are lower case.
    pub headers: Vec<(String, String)>,
    /// Packed if `content-encoding` says so, which takes an `Accept-Encoding: gzip` or a fault.
    pub body: Vec<u8>,
}

impl Reply {
    pub(crate) fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: vec![("content-type".to_owned(), content_type.to_owned())],
            body: body.into(),
        }
    }

    pub(crate) fn json(status: u16, body: &impl Serialize) -> Self {
        Self::new(status, "application/json", serde_json::to_vec(body).unwrap_or_default())
    }

    /// An error of the Loader or of the sandbox itself.
    pub(crate) fn problem(status: u16, code: &str, message: &str) -> Self {
        Self::json(status, &serde_json::json!({"code": code, "message": message}))
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn gzipped(self) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        match encoder.write_all(&self.body).and_then(|()| encoder.finish()) {
            Ok(body) => Self { body, ..self }.with("content-encoding", "gzip"),
            Err(_) => self,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Whole(Reply),
    /// The connection breaks half-way through this reply's body.
    Cut(Reply),
    /// The connection closes without a reply.
    None,
}

/// What a request leads to. Waiting is the caller's job, so that a simulated clock can do it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub delay: Duration,
    pub answer: Answer,
}

impl Outcome {
    /// The reply, if a whole one came.
    pub fn reply(self) -> Option<Reply> {
        match self.answer {
            Answer::Whole(reply) => Some(reply),
            Answer::Cut(_) | Answer::None => None,
        }
    }
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        Self { delay: Duration::ZERO, answer: Answer::Whole(reply) }
    }
}
