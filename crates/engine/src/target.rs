//! What the engine needs from a target: a format for its batches, and a way to send them.

use std::time::Duration;

/// An object and its columns, without `id` and `deleted`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shape {
    pub object: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    Text,
    Integer,
    /// A JSON string such as `"-12.50"`.
    Decimal,
    /// A JSON string `YYYY-MM-DD`.
    Date,
    Timestamp,
    Boolean,
    /// A list or a record.
    Nested,
}

/// A batch's body is `head`, the rows with `separator` between them, and `tail`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Framing {
    pub head: Vec<u8>,
    pub separator: Vec<u8>,
    pub tail: Vec<u8>,
}

/// How a target wants its batches written. It needs no secret and does no I/O.
pub trait Format: Send + Sync {
    fn framing(&self, shape: &Shape) -> Framing;

    /// That of a batch of deletes, if it is another. Rows and deletes never share a batch.
    fn delete_framing(&self) -> Option<Framing> {
        None
    }

    /// The longest body. A row that is longer goes alone.
    fn max_bytes(&self) -> Option<usize> {
        None
    }

    /// Appends one row. `row` is compact JSON, an object that starts with `{"id":"`; a delete is exactly
    /// `{"id":"...","deleted":true}`.
    fn encode(&self, shape: &Shape, row: &[u8], out: &mut Vec<u8>);
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub object: &'a str,
    /// Rises in delivery order.
    pub sequence: u64,
    /// The idempotency key, of `[a-z0-9]`. One key always comes with the same sequence and bytes.
    pub key: &'a str,
    pub rows: usize,
    pub body: &'a [u8],
    /// It holds only deletes.
    pub deletes: bool,
    /// A server error is expected, so one is enough.
    pub suspect: bool,
    /// Ends the target's attempts and waits once it says yes.
    pub interrupted: &'a dyn Fn() -> bool,
}

impl<'a> Batch<'a> {
    pub const fn new(object: &'a str, sequence: u64, key: &'a str, rows: usize, body: &'a [u8]) -> Self {
        Self { object, sequence, key, rows, body, deletes: false, suspect: false, interrupted: &|| false }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    pub id: String,
    /// Safe for a manifest: at most 64 characters of `[A-Za-z0-9_.:/-]`.
    pub code: String,
    /// The target's own words. They may hold a debtor's details, so they stay in the store.
    pub message: String,
}

/// How a batch ended, after the target's own retries. Each `error` names the cause and the remedy, and
/// holds neither a secret nor anything that the target said about rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// The target answered row by row. The engine checks that this accounts for every row.
    Accepted { accepted: usize, rejected: Vec<Rejection> },
    /// 400, 413 or 422: some row is at fault, and none was taken. `code` and `message` are as in [`Rejection`].
    Refused { code: String, message: String },
    /// The target will store the batch later, and is to be [asked](Target::poll) after `job`, perhaps after `wait`.
    Pending { job: String, wait: Option<Duration>, patience: Patience },
    /// A failure that the batch may have caused, such as a 500, a timeout, or the 403 of a firewall that takes a name
    /// for an attack. If a row is found to cause it, that is rejected with `code`.
    ServerError { code: String, error: String, may_be_stored: bool },
    /// A success whose reply could not be understood.
    Unaccounted { error: String },
    /// A failure that any batch would have met, such as 401 or 503. The batch may have been taken, and must be sent again.
    Unavailable { error: String },
}

/// How long a job is waited for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patience {
    pub between_polls: Duration,
    /// In one pass.
    pub in_all: Duration,
}

/// Where rows go. Delivery is at least once: a batch comes again under its key until it is answered. Batches that are
/// on their way together are of one object, and have no id in common.
pub trait Target: Send + Sync {
    fn send(&self, batch: &Batch<'_>) -> Answer;

    /// Asks after the job with which it has [answered](Answer::Pending) this batch, perhaps to another process.
    fn poll(&self, batch: &Batch<'_>, _job: &str) -> Answer {
        self.send(batch)
    }

    fn max_concurrent_batches(&self) -> usize {
        1
    }
}
