//! Results as text for a terminal.

use std::fmt;

use duebridge_engine::Tally;
use duebridge_protocol::{Manifest, Reason, ReasonKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Text from SAP or the Loader on one line, and without the means to steer a terminal.
pub(super) fn plain(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

pub(super) fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(super) fn or_never(text: Option<impl ToString>) -> String {
    text.map_or_else(|| "never".to_owned(), |text| text.to_string())
}

/// Columns whose heading starts with `>` are set flush right.
pub(super) struct Table<const N: usize> {
    pub headings: [&'static str; N],
    pub lines: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(super) fn new(headings: [&'static str; N], lines: impl IntoIterator<Item = [String; N]>) -> Self {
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

/// What became of one object's rows, with the names and meanings of a manifest's counts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Counts {
    pub object: String,
    pub received: u64,
    pub stored: u64,
    pub unchanged: u64,
    pub held: u64,
    pub rejected: u64,
    pub rejected_local: u64,
    pub reasons: Vec<Reason>,
}

impl Counts {
    pub(super) fn of_tally(object: &str, tally: Tally) -> Self {
        let Tally { received, stored, unchanged, held, rejected, rejected_local, reasons, .. } = tally;
        let reasons = reasons.into_iter().map(crate::manifest::reason).collect();
        Self {
            object: object.to_owned(),
            received,
            stored,
            unchanged,
            held,
            rejected,
            rejected_local,
            reasons,
        }
    }

    /// A line for each reason that somebody should look at.
    pub(super) fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for reason in &self.reasons {
            let what = match reason.kind {
                ReasonKind::Rule => continue,
                ReasonKind::Unmappable => "unmappable",
                ReasonKind::Rejected => "rejected by the Loader",
                ReasonKind::Held => "held",
                ReasonKind::MassRemoval => "held as a mass removal",
            };
            let (keys, code) = (plain(&reason.keys.join(", ")), plain(&reason.code));
            writeln!(f, "  {}: {} {what} ({code}), such as {keys}", self.object, reason.count)?;
        }
        Ok(())
    }
}

pub(super) fn total(manifests: &[Manifest], count: fn(&Manifest) -> u64) -> u64 {
    manifests.iter().map(count).sum()
}
