use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// Everything but what RFC 3986 leaves unreserved.
pub const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

/// Has no `Debug`, since headers hold secrets.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: Method,
    /// Absolute and already escaped.
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

pub struct Response {
    pub status: u16,
    /// Names are lower case.
    pub headers: Vec<(String, String)>,
    /// Whole, and unpacked if `Content-Encoding` says gzip.
    pub body: Vec<u8>,
    /// The bytes as they came, if that was in gzip, so that archiving them needs no packing.
    pub gzip: Option<Vec<u8>>,
}

impl Response {
    /// One that did not come packed.
    pub fn new(status: u16, headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        Self { status, headers, body, gzip: None }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

/// No whole answer came. The request may have taken effect.
#[derive(Debug, Clone, thiserror::Error)]
pub enum TransportError {
    /// Refused, reset or cut off: worth another attempt.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    TimedOut(String),
    /// The reply is over the size limit.
    #[error("{0}")]
    TooLarge(String),
    /// Such as a certificate that is not trusted: another attempt would end the same.
    #[error("{0}")]
    Permanent(String),
}

/// One HTTP exchange. It follows no redirect and makes no retry, and any status is a [`Response`].
pub trait Transport: Send + Sync {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError>;
}
