//! The phases of one raw type's read, and the cursor that says how far they have come.

use duebridge_engine::Error;
use duebridge_engine::source::{Cursor, Mode, Read};
use duebridge_model::{OData, RawType, ReadWhole};
use serde::{Deserialize, Serialize};

/// Only raw types with an `odata` table are served.
pub(super) fn odata(raw: &RawType) -> &OData {
    raw.odata.as_ref().expect("a raw type that is read has an `odata` table")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// Forgets the keys that the last scan saw.
    Prepare,
    /// Deletes what is stored of partners who are no debtors.
    ForgetStrangers,
    Fetch(Fetch),
    /// Has the changed items published, so that it is known which rows are held.
    Publish,
    /// Queues the parents and headers that held rows wait for.
    QueueMissing,
    /// Queues the stored documents that a scan should have seen and did not.
    DetectDeletes,
    /// Lists the stored rows that a read of all rows has not brought.
    DetectGone,
    /// Queues what this kind of fetch must ask about the run's debtor.
    QueueDebtor(Fetch),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    /// Learns which of the optional fields the service has.
    Metadata,
    /// Loads the delta, or everything.
    Rows,
    /// Queues the documents that `start_date` lets in.
    Discover,
    /// Compares the rows of the delta with the stored ones, and queues the documents that differ.
    Window,
    /// The same for the open rows whose clearing was reset, which moves no date.
    Reopened,
    /// Queues the documents that hold a value which another source has named.
    ByField,
    /// Compares the open rows with the stored ones, and queues the documents that differ.
    Scan,
    /// Loads what has been queued.
    ByKey,
    /// Deletes the rows that were listed as gone. It asks SAP nothing.
    Gone,
    /// Takes strangers and erased debtors out of the archive. It asks SAP nothing.
    Thin,
}

/// No document is loaded twice in a run: whatever names documents only queues them, and they are read together at the end.
pub(super) fn phases(read: &Read, has_start_date: bool) -> Vec<Phase> {
    use Fetch::{ByField, ByKey, Discover, Gone, Metadata, Reopened, Rows, Scan, Window};
    use Phase::{DetectDeletes, DetectGone, Fetch as F, Prepare, Publish, QueueDebtor, QueueMissing};
    if read.run.parents_of.is_some() {
        return vec![QueueMissing, F(ByKey)];
    }
    let odata = odata(read.raw());
    let rest = match (odata.whole_documents, &read.run.debtor, read.run.mode) {
        _ if odata.read_whole == ReadWhole::Always => vec![Prepare, F(Rows), DetectGone, F(Gone)],
        _ if reads_whole(read) => {
            vec![Prepare, F(Rows), DetectGone, F(Gone), Publish, QueueMissing, F(ByKey)]
        }
        _ if reads_debtor_whole(read) => {
            vec![Publish, QueueMissing, QueueDebtor(ByKey), F(ByKey), F(Gone)]
        }
        (false, Some(_), _) => vec![Publish, QueueMissing, QueueDebtor(ByKey), F(ByKey)],
        (true, Some(_), _) => vec![QueueDebtor(ByField), F(ByField), QueueDebtor(ByKey), F(ByKey)],
        (false, ..) => vec![Prepare, F(Rows), Publish, QueueMissing, F(ByKey)],
        // Without `reconcile`, nothing could tell an old document that is still open.
        (.., Mode::Full) if has_start_date && odata.reconcile.is_some() => {
            vec![Prepare, F(Discover), F(ByKey), DetectDeletes, F(ByKey)]
        }
        (.., Mode::Full) => vec![Prepare, F(Rows), DetectDeletes, F(ByKey)],
        _ if is_scanned(read) => vec![Prepare, F(ByField), F(Window), F(Scan), DetectDeletes, F(ByKey)],
        _ => vec![Prepare, F(ByField), F(Window), F(Reopened), F(ByKey)],
    };
    let is_full = read.run.mode == Mode::Full && read.run.debtor.is_none();
    let tidying = if is_full { vec![Phase::ForgetStrangers, F(Fetch::Thin)] } else { Vec::new() };
    [vec![F(Metadata)], tidying, rest].concat()
}

/// Whether this read compares all open rows with the stored ones. Without `reconcile` that means all rows, which only a
/// deep reconciliation has time for.
pub(super) fn is_scanned(read: &Read) -> bool {
    let odata = odata(read.raw());
    read.run.debtor.is_none()
        && match read.run.mode {
            Mode::Reconcile => odata.reconcile.is_some(),
            Mode::Deep => odata.whole_documents,
            Mode::Delta | Mode::Full => false,
        }
}

/// Whether this read is a refresh that deletes the debtor's stored rows which it does not bring. It spares a source of
/// facts such as locks, since one debtor's rows are too few to show a lost authorization.
pub(super) fn reads_debtor_whole(read: &Read) -> bool {
    read.run.debtor.is_some()
        && read.raw().debtor.is_some()
        && read.raw().read_whole() == ReadWhole::Deep
        && gives_receivables(read)
}

/// Whether the source's own rows can be dunned.
pub(super) fn gives_receivables(read: &Read) -> bool {
    let mut own = read.run.pool.model().rows.iter().filter(|row| row.source == Some(read.raw_type));
    own.any(|row| row.has_balance() || row.blocking.is_some())
}

/// Whether this read brings all rows, and deletes the stored ones that it does not bring.
pub(super) fn reads_whole(read: &Read) -> bool {
    match read.raw().read_whole() {
        ReadWhole::Never => false,
        ReadWhole::Deep => read.run.mode >= Mode::Deep && read.run.debtor.is_none(),
        ReadWhole::Always => true,
    }
}

/// What this source keeps in its cursor.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// The run that `phase` and `position` belong to.
    run: String,
    /// The row type for whose parents that run has come back.
    parents_of: Option<usize>,
    /// An index into the phases.
    pub phase: usize,
    pub position: Position,
    pub full_read: Option<FullReadPlace>,
    /// SAP's names of the optional fields that the service lacked when it was last asked.
    pub lacking: Option<Vec<String>>,
    pub census: Census,
    /// The service is asked for each alternative of a filter by itself, so a reply lacks some rows that match.
    pub is_split: bool,
    /// How many documents a scan did not show, although a read by key then found them open.
    pub overlooked: u64,
}

/// What a read of all rows has found of the stored ones.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Census {
    pub known: u64,
    pub gone: u64,
    /// Rows that came, and have no readable key.
    pub set_aside: u64,
}

/// What a read of everything keeps from one run to the next.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct FullReadPlace {
    /// How far its long first fetch has come.
    pub position: Position,
    /// Documents were stored before it began, so some may have been deleted at the source.
    pub detects_deletes: bool,
    /// No row was stored before it began, so none can be of another company code.
    #[serde(default)]
    pub is_first: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Position {
    #[default]
    Start,
    Page(crate::Cursor),
    /// Past this key of the fetch queue.
    After(String),
    /// At this page of the answer to the keys of the fetch queue that are past `after`, up to `last`.
    Among {
        after: Option<String>,
        last: String,
        page: crate::Cursor,
    },
    /// In this one of several rounds over stored records, past this key.
    Round(u64, Option<String>),
    End,
}

impl Position {
    pub(super) fn round(&self) -> (u64, Option<String>) {
        if let Self::Round(round, after) = self { (*round, after.clone()) } else { (0, None) }
    }

    pub(super) fn key(&self) -> Option<&str> {
        match self {
            Self::After(key) => Some(key),
            Self::Among { after, .. } => after.as_deref(),
            _ => None,
        }
    }
}

impl Place {
    pub(super) fn of(read: &Read, cursor: &Cursor) -> Result<Self, Error> {
        let place: Self = cursor.get()?;
        let parents_of = read.run.parents_of.map(|row_type| row_type.index());
        if place.run == read.run.id && place.parents_of == parents_of {
            return Ok(place);
        }
        let full_read = place.full_read.filter(|_| read.run.mode == Mode::Full);
        Ok(Self {
            run: read.run.id.clone(),
            parents_of,
            full_read,
            lacking: place.lacking,
            ..Self::default()
        })
    }

    /// Moves on within the phase, or at its [end](Position::End) to the next.
    pub(super) fn moved(mut self, phase: Phase, position: Position) -> Self {
        if let (Some(full), Phase::Fetch(Fetch::Rows | Fetch::Discover)) = (&mut self.full_read, phase) {
            full.position = position.clone();
        }
        match position {
            Position::End => Self { phase: self.phase + 1, position: Position::Start, ..self },
            position => Self { position, ..self },
        }
    }

    pub(super) fn lacking(&self) -> &[String] {
        self.lacking.as_deref().unwrap_or_default()
    }

    pub(super) fn detects_deletes(&self) -> bool {
        self.full_read.as_ref().is_some_and(|full| full.detects_deletes)
    }
}
