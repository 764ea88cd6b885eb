//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use crate::logging::LogFormat;

/// What every command returns. `?` on any error gives [`Code::Failed`] with the error's chain of causes.
pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    Failed = 1,
    /// Bad usage or configuration.
    Usage = 2,
    /// Another run holds the same state.
    Busy = 3,
}

#[derive(Debug)]
pub(crate) struct Failure {
    code: Code,
    message: String,
}

impl Failure {
    /// An empty message prints nothing, for a command whose output has said it all.
    pub(crate) fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: format!("{message:#}") }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Code::Failed, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Code::Usage, message)
    }

    pub(crate) fn report(self, format: LogFormat) -> ExitCode {
        // A rendered diagnostic brings its own heading.
        let message = self.message.strip_prefix("error: ").unwrap_or(&self.message);
        match format {
            _ if message.is_empty() => {}
            LogFormat::Text => errln!("error: {message}"),
            LogFormat::Json => {
                let now = jiff::Timestamp::now();
                errln!("{}", serde_json::json!({"timestamp": now, "level": "ERROR", "message": message}));
            }
        }
        ExitCode::from(self.code as u8)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::failed(error.into())
    }
}
