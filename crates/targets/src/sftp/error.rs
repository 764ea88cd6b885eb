//! The one place that decides whether an SFTP failure is tried again, and what the operator is told.

use std::fmt::Display;

use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::StatusCode;

pub(super) struct UploadError {
    /// Continues "the SFTP server at ...". It may hold the server's own words.
    pub cause: String,
    pub remedy: String,
    /// Worth another attempt.
    pub is_transient: bool,
}

impl UploadError {
    pub fn permanent(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), is_transient: false }
    }

    pub fn no_answer(cause: impl Display) -> Self {
        let remedy = "Check that it is up and can be reached from here";
        Self { is_transient: true, ..Self::permanent(format!("gave no answer: {cause}"), remedy) }
    }

    /// For a step that is needed only because a file is first written under another name.
    pub fn of_step(step: &str, error: SftpError) -> Self {
        if !is_denial(&error) {
            return error.into();
        }
        let remedy = "Ask its operator to allow that, or set `delivery.sftp.write_directly` to true";
        Self::permanent(format!("denies `{step}` in the folder"), remedy)
    }

    pub fn not_stored(cause: impl Display) -> Self {
        let remedy = "Check the connection, and ask its operator whether the disk or quota is full";
        Self { is_transient: true, ..Self::permanent(format!("did not store the file: {cause}"), remedy) }
    }
}

impl From<russh::Error> for UploadError {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { kind, theirs, .. } => Self::permanent(
                format!(
                    "offers only {kind:?} algorithms that are outdated or unknown ({})",
                    theirs.join(", ")
                ),
                "Ask its operator to enable a current one",
            ),
            russh::Error::Version => {
                Self::permanent("does not speak SSH", "Check the port in `delivery.url`")
            }
            other => Self::no_answer(other),
        }
    }
}

impl From<SftpError> for UploadError {
    fn from(error: SftpError) -> Self {
        let SftpError::Status(status) = &error else { return Self::no_answer(error) };
        match status.status_code {
            StatusCode::NoSuchFile => Self::permanent(
                "has no such folder, or something there removes `.part` files",
                "Create the folder or correct `delivery.url`; one under the user's home is sftp://host/~/folder",
            ),
            _ if is_denial(&error) => Self::permanent(
                "denies access to the folder",
                "Ask its operator to let this user create files there",
            ),
            _ => Self::not_stored(error),
        }
    }
}

pub(super) fn is_denial(error: &SftpError) -> bool {
    let SftpError::Status(status) = error else { return false };
    matches!(status.status_code, StatusCode::PermissionDenied | StatusCode::OpUnsupported)
}
