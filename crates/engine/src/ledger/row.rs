//! The state of one row at one target, and of all rows of one item.

use compact_str::CompactString;
use duebridge_model::{Balance, RowType};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RowState {
    pub id: CompactString,
    /// The version that the target last accepted.
    pub accepted: Option<AcceptedVersion>,
    /// The target may hold anything, so the row is sent even if it equals what was accepted.
    pub unknown: bool,
    /// The item no longer gives it, and it is to be deleted.
    pub removing: bool,
    /// The item no longer gives it, but it stays at the target.
    pub retained: bool,
    pub error: Option<Box<RowError>>,
    /// The open version that the target has or may have, if it is of a kind that can be blocked.
    pub open: Option<Box<OpenVersion>>,
    /// The item no longer gives it, whatever becomes of it.
    pub(crate) missing: bool,
    /// In a batch: this is only the old version, blocked as stale. In a ledger: the target has refused that.
    pub(crate) stale_notice: bool,
    /// As last sent: an id for each parent of its row type, perhaps empty.
    pub parents: Vec<CompactString>,
    /// The target has failed on a batch that it was in.
    pub(crate) suspect: bool,
    /// Its id is in the index of accepted parents.
    pub(crate) listed: bool,
    /// The guard against mass removal has let its delete pass.
    pub(crate) allowed: bool,
    pub(crate) counted: Counted,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AcceptedVersion {
    pub(crate) hash: u64,
    pub(crate) keep: bool,
    pub balance: Option<Balance>,
}

/// It is kept whole, so that it can be blocked when no newer version can be delivered.
#[derive(Debug, Clone, PartialEq)]
pub struct OpenVersion {
    /// With spaces between them.
    pub(crate) reasons: CompactString,
    pub(crate) json: Box<[u8]>,
}

/// The reason that blocks a row which is known to be out of date.
pub(crate) const STALE: &str = "stale";

impl OpenVersion {
    pub(crate) fn is_stale(&self) -> bool {
        self.reasons().any(|reason| reason == STALE)
    }

    /// Why it is blocked.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.reasons.split_ascii_whitespace()
    }
}

/// Why the target does not have a row's current state.
#[derive(Debug, Clone, PartialEq)]
pub struct RowError {
    pub kind: RowErrorKind,
    /// Safe to report anywhere.
    pub code: String,
    /// For a rejection, the target's own words, which may hold a debtor's details.
    pub message: String,
    pub since: Timestamp,
    /// The object and id of the parent that it waits for.
    pub parent: Option<(String, String)>,
    /// What the row would add to the open total if it went through.
    pub balance: Option<Balance>,
    /// Of the rejected version.
    pub(crate) hash: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowErrorKind {
    Unmappable,
    Rejected,
    /// For completeness, a parent, or its children's deletes.
    Held,
    MassRemoval,
    /// It changed after a target that can only create had taken it.
    Conflict,
}

impl RowError {
    pub(crate) fn new(
        kind: RowErrorKind,
        code: impl Into<String>,
        message: impl Into<String>,
        since: Timestamp,
    ) -> Self {
        Self { kind, code: code.into(), message: message.into(), since, parent: None, balance: None, hash: 0 }
    }
}

impl RowState {
    /// Whether the target has, or may have, some version of it.
    pub fn at_target(&self) -> bool {
        self.accepted.is_some() || self.unknown
    }

    /// Whether this JSON is the version that the target last accepted.
    pub fn is_accepted_as(&self, json: &[u8]) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| accepted.hash == twox_hash::XxHash3_64::oneshot(json))
    }

    pub fn balance(&self) -> Option<&Balance> {
        self.accepted.as_ref()?.balance.as_ref()
    }

    /// Since when it has had an error of this kind, or `now` if it has none.
    pub(crate) fn failing_since(&self, kind: RowErrorKind, now: Timestamp) -> Timestamp {
        self.error.as_ref().filter(|error| error.kind == kind).map_or(now, |error| error.since)
    }

    /// Whether the target has it open and not blocked. Format 1 did not keep that, so there an open amount says so.
    pub fn is_dunnable(&self) -> bool {
        match &self.open {
            Some(open) => open.reasons.is_empty(),
            None => self.balance().is_some_and(|balance| balance.amount > rust_decimal::Decimal::ZERO),
        }
    }

    /// Whether the version at the target is known not to be the current one.
    pub fn is_outdated(&self) -> bool {
        self.missing || self.error.is_some()
    }

    /// Whether it is open and outdated, and not yet blocked for that.
    pub(crate) fn needs_stale_notice(&self) -> bool {
        self.is_outdated()
            && match &self.open {
                Some(open) => self.unknown || !open.is_stale(),
                None => self.is_dunnable(),
            }
    }

    /// The id that it was last sent with for one of its type's parents. The row that it is a part of stands last, so
    /// a model may gain other parents.
    pub(crate) fn parent(&self, row: &RowType, index: usize) -> Option<&CompactString> {
        let (whole, others) = match row.whole() {
            Some(_) => self.parents.split_last().map(|(whole, others)| (Some(whole), others))?,
            None => (None, &self.parents[..]),
        };
        if row.whole() == Some(index) { whole } else { others.get(index) }
    }

    /// Whether the target has rejected the version with this hash, which is 0 for a delete.
    pub(crate) fn is_rejected_as(&self, hash: u64) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == RowErrorKind::Rejected && error.hash == hash)
    }

    /// Whether that version was held back because the target took no rows.
    pub(crate) fn is_held_back_as(&self, hash: u64) -> bool {
        self.error.as_ref().is_some_and(|error| {
            error.kind == RowErrorKind::Held && error.code == crate::outbox::NOT_SENT && error.hash == hash
        })
    }

    /// Whether this is its id, but for leading zeros in the parts between hyphens.
    pub fn has_id(&self, id: &str) -> bool {
        self.id.split('-').map(duebridge_model::unpad).eq(id.split('-').map(duebridge_model::unpad))
    }

    pub fn error_kind(&self) -> Option<RowErrorKind> {
        self.error.as_ref().map(|error| error.kind)
    }
}

/// The rows of one item and row type, in the order of their ids.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub rows: Vec<RowState>,
    /// Whether it stood in the indexes of failed, removing and outdated items when it was read.
    pub indexed: [bool; 3],
}

impl Ledger {
    pub(crate) fn indexes(&self) -> [bool; 3] {
        let any = |test: fn(&RowState) -> bool| self.rows.iter().any(test);
        [any(|row| row.error.is_some()), any(|row| row.removing), any(RowState::needs_stale_notice)]
    }

    fn position(&self, id: &str) -> Result<usize, usize> {
        self.rows.binary_search_by(|row| row.id.as_str().cmp(id))
    }

    pub(crate) fn get(&self, id: &str) -> Option<&RowState> {
        self.position(id).ok().map(|index| &self.rows[index])
    }

    /// The row's state, which is added if it has none.
    pub(crate) fn entry(&mut self, id: &str) -> &mut RowState {
        let index = self.position(id).unwrap_or_else(|index| {
            if self.rows.is_empty() {
                self.rows.reserve_exact(1);
            }
            self.rows.insert(index, RowState { id: id.into(), ..RowState::default() });
            index
        });
        &mut self.rows[index]
    }
}

/// How many of a row's source rows this pass has read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sources {
    pub read: u64,
    pub in_window: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RowOutcome {
    #[default]
    None,
    Stored,
    Unchanged,
    /// As the row's error says.
    Failed,
    /// Unchanged, and sent all the same.
    Refreshed,
    /// As `Failed`, but the target has not been asked, since the row waits for the rest of its source.
    Withheld,
}

/// How a row was last counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counted {
    pub pass: u64,
    pub outcome: RowOutcome,
    pub sources: Sources,
}
