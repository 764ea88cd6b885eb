/// Its text names the cause and the remedy. It holds no secret, none of SAP's free text, and of a row at most its key.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The HTTP status of the last reply, if one came.
    pub(crate) status: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The secret or the source is unusable. Nothing was sent.
    Configuration,
    /// SAP does not know or does not admit the caller.
    Authentication,
    /// SAP knows the caller, who may not use this service.
    Authorization,
    /// A transient error that outlasted the retries.
    Unavailable,
    /// The clock has no time left for the remaining attempts. A client that takes over the [`Pace`](crate::Pace) makes them.
    OutOfTime,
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
    /// The read has ended with fewer rows than SAP has. It must start afresh, and not from a saved cursor.
    Incomplete,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None }
    }

    pub(crate) fn during(self, what: &str) -> Self {
        Self { message: format!("reading {what} failed: {}", self.message), ..self }
    }

    /// Whether SAP has objected to the query, so that another form of it may work.
    pub(crate) fn is_bad_query(&self) -> bool {
        self.kind == ErrorKind::Refused && matches!(self.status, Some(400 | 501))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
