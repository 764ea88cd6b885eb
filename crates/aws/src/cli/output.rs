//! What a command prints, and how it fails.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use duebridge_collector::RunError;

pub(super) type Outcome<T = ()> = Result<T, Failure>;

pub(super) struct Failure {
    pub(super) code: u8,
    /// Empty if the output has said it all.
    pub(super) message: String,
}

impl Failure {
    pub(super) fn usage(error: impl Into<anyhow::Error>) -> Self {
        Self { code: 2, ..error.into().into() }
    }

    pub(super) fn of_run(error: RunError) -> Self {
        let code = match error {
            RunError::Failed(_) | RunError::Unavailable(_) => 1,
            RunError::Config(_) => 2,
            RunError::Busy => 3,
        };
        Self { code, message: error.to_string() }
    }

    pub(super) fn and(self, sentence: &str) -> Self {
        Self { message: format!("{}. {sentence}", self.message), ..self }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { code: 1, message: format!("{:#}", error.into()) }
    }
}

/// Standard output, for which a reader that has had enough, such as `head`, is no failure.
pub(super) struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let mut out = std::io::stdout();
        match out.write_all(bytes).and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(super) fn print(text: &str) -> Outcome {
    Ok(Stdout.write_all(text.as_bytes()).context("the output is incomplete")?)
}

pub(super) fn note(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}
