/// Its text names the cause and the remedy. It holds no secret, and no value of a row or a query.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The secret or the source is unusable. Nothing was sent.
    Configuration,
    /// SAP does not know or does not admit the caller.
    Authentication,
    /// A transient error that outlasted the retries.
    Unavailable,
    /// SAP will not serve this request.
    Refused,
    /// SAP tried and failed, with a dump or an exception.
    Failed,
    /// The reply is over a size limit, even with the smallest page.
    TooLarge,
    /// The reply is not what was asked for.
    Reply,
    /// The service does not page as the source says.
    Paging,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn during(self, what: &str) -> Self {
        Self::new(self.kind, format!("reading {what} failed: {}", self.message))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
