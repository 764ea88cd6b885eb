//! Standard output and standard error that outlive their readers.

use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use crate::exit::{Failure, Outcome};

/// Like `println!`, through [`Stdout`].
macro_rules! outln {
    ($($arguments:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!($crate::output::Stdout, $($arguments)*);
    }};
}

/// Like `eprintln!`, but a closed standard error is no reason to stop.
macro_rules! errln {
    ($($arguments:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($arguments)*);
    }};
}

static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Standard output that never fails, so that a command finishes its work whatever becomes of the reader.
/// [`finish`] reports what was lost.
pub(crate) struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_failed(|out| out.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_failed(Write::flush);
        Ok(())
    }
}

fn unless_failed(write: impl FnOnce(&mut io::Stdout) -> io::Result<()>) {
    if WRITE_ERROR.get().is_none()
        && let Err(error) = write(&mut io::stdout())
    {
        let _ = WRITE_ERROR.set(error);
    }
}

/// Fails if output was lost, unless the reader chose to stop reading.
pub(crate) fn finish() -> Outcome {
    unless_failed(Write::flush);
    match WRITE_ERROR.get() {
        Some(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::failed(format!(
            "the output is incomplete: {error}. Check the disk or program that it is redirected to"
        ))),
        _ => Ok(()),
    }
}
