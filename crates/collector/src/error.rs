use duebridge_engine::store::StoreError;
use duebridge_secrets::SecretError;

use crate::Next;

/// Why a run did not deliver. Each text names the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    #[error("another run holds this data handler's state; wait for it to end")]
    Busy,
    /// The settings, a secret or the variant must change first.
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Failed(String),
    /// The state could not be reached. The same step may be tried again.
    #[error("{0}")]
    Unavailable(String),
}

impl From<StoreError> for RunError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(message) => Self::Unavailable(message),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<duebridge_engine::Error> for RunError {
    fn from(error: duebridge_engine::Error) -> Self {
        match error {
            duebridge_engine::Error::Store(error) => error.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<duebridge_source_odata::Error> for RunError {
    fn from(error: duebridge_source_odata::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<serde_json::Error> for RunError {
    fn from(error: serde_json::Error) -> Self {
        duebridge_engine::Error::from(error).into()
    }
}

impl From<SecretError> for RunError {
    fn from(error: SecretError) -> Self {
        Self::Config(error.to_string())
    }
}

/// Why a step ends before the run does.
#[derive(Debug)]
pub(crate) enum Interrupt {
    Needs(Next),
    OutOfTime,
    Paused,
    /// SIGTERM or a pause has cut a delivery short.
    MidDelivery,
    Error(RunError),
}

impl From<duebridge_engine::Error> for Interrupt {
    fn from(error: duebridge_engine::Error) -> Self {
        match error {
            duebridge_engine::Error::NeedsTarget => Self::Needs(Next::Deliver),
            duebridge_engine::Error::NeedsSource => Self::Needs(Next::Collect),
            duebridge_engine::Error::NeedsLoad => Self::Needs(Next::Transform),
            duebridge_engine::Error::OutOfTime => Self::OutOfTime,
            duebridge_engine::Error::Interrupted => Self::MidDelivery,
            other => Self::Error(other.into()),
        }
    }
}

macro_rules! interrupt_on {
    ($($error:ty),*) => {$(
        impl From<$error> for Interrupt {
            fn from(error: $error) -> Self {
                Self::Error(error.into())
            }
        }
    )*};
}

interrupt_on!(RunError, StoreError, serde_json::Error);
