use axum::http::StatusCode;
use duebridge_config::{Invalid, Refusal};
use duebridge_http_server::Problem;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the token is missing, unknown, expired or revoked; make one with `duebridge token create`")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A variant does not compile. `rendered` shows the line, underlined.
    #[error("{rendered}")]
    Model { line: usize, column: usize, message: String, rendered: String },
    #[error("the data handler is not complete; fill in `{}`", missing.join("`, `"))]
    Incomplete { missing: Vec<&'static str> },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("a data handler with this id exists; choose another id, or change that one")]
    Exists,
    #[error("only a draft can be deleted; retire a data handler that has been deployed")]
    NoDraft,
    #[error("the data handler is retired, and stays as it was; create a new one")]
    Retired,
    #[error(
        "somebody changed the record, which is now at revision {revision}; read it again and redo the edit"
    )]
    Stale { revision: u64 },
    #[error("this server's address {0}. Start the server with --public-url and its https:// address")]
    PublicUrl(String),
    /// The call is in order, but not at this time.
    #[error("{detail}")]
    Conflict { code: &'static str, detail: String },
    #[error("{0}")]
    Storage(String),
}

impl Error {
    pub(crate) fn storage(cause: impl ToString) -> Self {
        Self::Storage(cause.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Storage(format!(
            "a stored document cannot be read ({error}); restore the database from a backup"
        ))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let detail = error.to_string();
        let conflict = |code| Problem::new(StatusCode::CONFLICT, code, &detail);
        match error {
            Error::Unauthorized => Problem::unauthorized(detail),
            Error::Forbidden(_) => Problem::new(StatusCode::FORBIDDEN, "forbidden", detail),
            Error::NotFound(_) => Problem::not_found(detail),
            Error::Invalid(invalid) => invalid.into(),
            Error::Model { line, column, .. } => {
                Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_model", detail)
                    .field("model")
                    .with("line", line)
                    .with("column", column)
            }
            Error::Incomplete { missing } => conflict("incomplete").with("missing", missing),
            Error::Refused(_) => conflict("invalid_transition").field("status"),
            Error::NoDraft => conflict("not_a_draft"),
            Error::Retired => conflict("retired"),
            Error::Exists => conflict("already_exists").field("id"),
            Error::Stale { .. } => Problem::new(StatusCode::PRECONDITION_FAILED, "stale_revision", detail),
            Error::PublicUrl(_) => conflict("no_public_url").field("control_plane_url"),
            Error::Conflict { code, .. } => conflict(code),
            Error::Storage(cause) => Problem::unavailable(cause),
        }
    }
}
