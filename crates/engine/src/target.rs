//! What the engine needs from a target: a format for its batches, and a way to send them.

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

    /// Appends one row. `row` is compact JSON, an object that starts with `{"id":"`; a delete is exactly
    /// `{"id":"...","deleted":true}`.
    fn encode(&self, shape: &Shape, row: &[u8], out: &mut Vec<u8>);
}

#[derive(Debug, Clone, Copy)]
pub struct Batch<'a> {
    pub object: &'a str,
    /// Rises in delivery order.
    pub sequence: u64,
    /// The idempotency key, of `[a-z0-9]`. One key always comes with the same sequence and bytes.
    pub key: &'a str,
    pub rows: usize,
    pub body: &'a [u8],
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
    /// 500 on every attempt.
    ServerError { error: String },
    /// A success whose reply could not be understood.
    Unaccounted { error: String },
    /// Anything else, such as 401, 503 or silence. The batch may have been taken, and must be sent again.
    Unavailable { error: String },
}

/// Where rows go. Delivery is at least once: a batch comes again under its key until it is answered. The
/// engine sends one batch at a time.
pub trait Target: Send + Sync {
    fn send(&self, batch: &Batch<'_>) -> Answer;
}
