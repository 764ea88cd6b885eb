use axum::http::StatusCode;
use duebridge_engine::store::StoreError;
use duebridge_http_server::Problem;
use duebridge_model::codec::Damaged;

use duebridge_formats::{BodyError, Cause, InputError};

/// Why a hub did not start. The text names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StartError {
    message: String,
    settings: bool,
}

impl StartError {
    /// Whether the settings, the model or a secret are at fault, so that trying again is of no use.
    pub fn is_configuration(&self) -> bool {
        self.settings
    }

    pub(crate) fn configuration(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), settings: true }
    }

    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), settings: false }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Engine(#[from] duebridge_engine::Error),
    #[error("{0} is under way and has not ended in time; try again later")]
    Busy(&'static str),
    #[error("this `Idempotency-Key` was used for another request; give each new body a new key")]
    KeyReused,
    #[error("{0}. This is not finished; send the same request again")]
    Unfinished(String),
    #[error("cannot report to the control plane: {0}")]
    Unreported(String),
}

macro_rules! from_engine {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::Engine(cause.into())
            }
        }
    )*};
}

from_engine!(StoreError, Damaged, serde_json::Error);

/// The hub's only files of its own are those of a load on its way in.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Input(cause.into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(InputError::Body(error)) => refused(error),
            Error::Input(_) | Error::Engine(_) | Error::Unreported(_) => Self::unavailable(error),
            Error::Unfinished(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "unfinished", error.to_string())
            }
            Error::Busy(_) => Self::new(StatusCode::CONFLICT, "busy", error.to_string()),
            Error::KeyReused => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", error.to_string()),
        }
    }
}

fn refused(BodyError { kind, line, column, detail }: BodyError) -> Problem {
    let (status, code) = match kind {
        Cause::Malformed => (StatusCode::BAD_REQUEST, "malformed"),
        Cause::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
        Cause::Unsupported => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_format"),
        Cause::Ambiguous => (StatusCode::UNPROCESSABLE_ENTITY, "ambiguous"),
        Cause::Unrecognized => (StatusCode::UNPROCESSABLE_ENTITY, "unrecognized"),
    };
    let mut problem = Problem::new(status, code, format!("{detail}. Nothing was loaded"));
    if let Some(line) = line {
        problem = problem.with("line", line);
    }
    if let Some(column) = column {
        problem = problem.field(column);
    }
    problem
}
