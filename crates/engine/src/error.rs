use crate::store::StoreError;
use duebridge_model::codec::Damaged;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The target did not take a batch. The text names the cause and the remedy.
    #[error("{0}")]
    Target(String),
    /// Not a failure: a publisher without a target can go on once the outbox has been delivered.
    #[error("the outbox must be delivered first")]
    NeedsTarget,
    /// Not a failure: the same call will go on from where this one stopped.
    #[error("the step's time is up")]
    OutOfTime,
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
