//! Results as text for a terminal.

use std::fmt;

use duebridge_control_api::{Overstated, Reason, ReasonKind};
use jiff::Timestamp;

/// Text from SAP or the Loader on one line, and without the means to steer a terminal.
pub(crate) fn plain(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

pub(crate) fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// A line for each reason that somebody should look at. A row that a rule dropped is nothing of the kind.
pub(crate) fn write_notes(out: &mut impl fmt::Write, object: &str, reasons: &[Reason]) -> fmt::Result {
    for Reason { kind, code, count, keys, .. } in reasons {
        let what = match kind {
            ReasonKind::Rule => continue,
            ReasonKind::Unmappable => "cannot be mapped",
            ReasonKind::Rejected => "rejected by the Loader",
            ReasonKind::Held => "held",
            ReasonKind::MassRemoval => "not deleted without --allow-mass-removal",
        };
        let examples = if keys.is_empty() { String::new() } else { format!(", such as {}", keys.join(", ")) };
        writeln!(out, "  {}", plain(&format!("{object}: {count} {what} ({code}){examples}")))?;
    }
    Ok(())
}

/// Columns whose heading starts with `>` are set flush right.
pub(crate) struct Table<const N: usize> {
    headings: [&'static str; N],
    lines: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(headings: [&'static str; N], lines: impl IntoIterator<Item = [String; N]>) -> Self {
        Self { headings, lines: lines.into_iter().collect() }
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = self.headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let lines = || [&head].into_iter().chain(&self.lines);
        let widths: [usize; N] =
            std::array::from_fn(|at| lines().map(|line| line[at].chars().count()).max().unwrap_or(0));
        for line in lines() {
            let cells = line.iter().zip(widths).zip(self.headings).map(|((cell, width), heading)| {
                let cell = plain(cell);
                if heading.starts_with('>') {
                    format!("  {cell:>width$}")
                } else {
                    format!("  {cell:width$}")
                }
            });
            writeln!(f, "{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

pub(crate) fn write_overstated(f: &mut impl fmt::Write, object: &str, totals: &[Overstated]) -> fmt::Result {
    totals.iter().try_for_each(|rows| {
        writeln!(f, "  {}", plain(&format!("{object}: OUT OF DATE AND NOT BLOCKED at the Loader: {rows}")))
    })
}
