use crate::store::StoreError;
use duebridge_model::codec::Damaged;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The target did not take a batch. The text names the cause and the remedy.
    #[error("{0}")]
    Target(String),
    /// The source could not be read. The text names the cause and the remedy.
    #[error("{0}")]
    Source(String),
    /// As [`Error::Source`], but the system does not admit the caller at all, and asking again may lock the user.
    #[error("{0}")]
    Logon(String),
    /// As [`Error::Source`], but rows may have been skipped, so the read must start afresh and not from its cursor.
    #[error("{0}")]
    Skipped(String),
    /// The target has another address than the one that rows were sent to, and nobody has said what that means.
    #[error("the target's address was {from} and is now {to}")]
    Moved { from: String, to: String },
    /// Not a failure: a process that cannot reach the target can go on once another has delivered the outbox.
    #[error("the outbox must be delivered first")]
    NeedsTarget,
    /// Not a failure: a process that cannot reach the source can go on once another has fetched from it.
    #[error("the source must be read first")]
    NeedsSource,
    /// Not a failure: a process that only fetches has done so, and another must load the replies.
    #[error("the staged replies must be loaded first")]
    NeedsLoad,
    /// Not a failure: the same call will go on from where this one stopped.
    #[error("the step's time is up")]
    OutOfTime,
    /// The caller has asked for an end. Nothing is lost.
    #[error("the publication was stopped. The next one goes on from here")]
    Interrupted,
}

impl Error {
    pub fn damaged() -> Self {
        let remedy = "a stored record is damaged; restore the state from a backup, then run `resend`";
        Self::Store(StoreError::Unreadable(remedy.to_owned()))
    }

    /// Refuses a format from a later release.
    pub fn check_format(what: &str, found: u32, known: u32) -> Result<(), Self> {
        if found <= known {
            return Ok(());
        }
        Err(Self::Store(StoreError::Unreadable(format!(
            "{what} has format {found}, and this program knows up to {known}; it was left untouched. Upgrade Duebridge"
        ))))
    }
}

impl From<Damaged> for Error {
    fn from(_: Damaged) -> Self {
        Self::damaged()
    }
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::damaged()
    }
}
