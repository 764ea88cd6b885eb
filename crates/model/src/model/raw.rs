//! Raw types: what a source sends, and where it is read.

use std::sync::Arc;

use super::feed::Feed;
use crate::expr::Expr;
use crate::{ItemTypeId, RecordType, Type, Value};

/// What a source sends. A raw item is a [`Record`](crate::Record) with each field in its slot.
#[derive(Debug)]
pub struct RawType {
    pub name: String,
    pub fields: Vec<RawField>,
    pub record: Arc<RecordType>,
    pub idoc: bool,
    /// `None` too if it is [unused](Need::Unused).
    pub odata: Option<OData>,
    pub need: Need,
    /// The field, as an index into `fields`, that names the debtor whose data this is.
    pub debtor: Option<usize>,
    /// An item type that is keyed by the debtor, and the slot of one of its collections. A row is taken only if its
    /// debtor's item has something there.
    pub only_with: Option<(ItemTypeId, usize)>,
    pub(crate) version: Option<Expr>,
    pub(crate) counter: Option<Expr>,
    pub(crate) feeds: Vec<Feed>,
}

#[derive(Debug, Clone)]
pub struct RawField {
    /// What expressions call it.
    pub name: String,
    /// What the source calls it.
    pub from: String,
    pub slot: usize,
    pub kind: RawKind,
    pub need: Need,
    /// The width to which some service pads it with zeros.
    pub pad: Option<usize>,
    /// Whether a field that the source leaves out clears what is stored. `None` leaves it to the input's kind.
    pub missing_clears: Option<bool>,
    /// How files write this date, in `strftime` notation.
    pub format: Option<String>,
    /// How files write this decimal.
    pub decimal_mark: Option<char>,
}

/// What it means when a source cannot be read, or its service lacks a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The run fails.
    Required,
    /// The run goes on and then fails, and meanwhile `readable` is false for the source.
    Expected,
    /// The field is empty, and nothing else follows.
    Optional,
    /// It is never asked for.
    Unused,
}

#[derive(Debug, Clone)]
pub enum RawKind {
    Scalar(Type),
    /// A list of records, each `width` slots long: an expanded navigation property, or a segment.
    Nested {
        fields: Vec<RawField>,
        width: usize,
    },
}

/// Where and how a raw type is read. Fields are indexes into [`RawType::fields`].
#[derive(Debug, Clone)]
pub struct OData {
    /// 2 or 4.
    pub version: u8,
    pub service: String,
    pub set: String,
    pub key: Vec<usize>,
    /// The dates or times that tell when a row changed.
    pub delta: Vec<usize>,
    pub company_code: Option<usize>,
    /// Fields, each with the texts of which it must be one.
    pub filter: Vec<(usize, Vec<String>)>,
    /// Further fixed conditions, all of which a row must meet.
    pub conditions: Vec<Condition>,
    pub paging: Paging,
    pub read_whole: ReadWhole,
    /// Some changes move none of the dates, so every reconciliation reads all rows.
    pub undated_changes: bool,
    /// The rows of one document are only ever loaded together.
    pub whole_documents: bool,
    /// How many leading key fields name a document; 0 without `whole_documents`.
    pub document: usize,
    pub reconcile: Option<Reconcile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Paging {
    Key,
    Skip,
    Link,
}

/// When every row is read, so that a stored row which the read does not bring is deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadWhole {
    Never,
    /// In a deep reconciliation, and when everything is read again.
    Deep,
    Always,
}

/// A test of one field, which is an index into [`RawType::fields`].
#[derive(Debug, Clone)]
pub struct Condition {
    pub field: usize,
    pub test: Test,
}

#[derive(Debug, Clone)]
pub enum Test {
    /// It equals one of these, of which one may be null.
    OneOf(Vec<Value>),
    Above(Value),
    AtLeast(Value),
    Below(Value),
    AtMost(Value),
}

/// The fields that tell which rows are open, for comparing them with the stored ones.
#[derive(Debug, Clone)]
pub struct Reconcile {
    pub status: usize,
    /// The status of an open row.
    pub open: String,
    pub cleared_on: usize,
    pub cleared_days: i64,
    /// A boolean field that marks a row whose clearing was reset. The service may lack it.
    pub reset: Option<usize>,
}

impl RawType {
    /// The fields that its source tells one raw item from another by, as indexes into `fields`.
    pub fn key_fields(&self) -> &[usize] {
        self.odata.as_ref().map_or(&[], |odata| &odata.key)
    }

    /// The fields that tell when a raw item changed.
    pub fn change_dates(&self) -> impl Iterator<Item = &RawField> {
        self.odata.iter().flat_map(|odata| &odata.delta).map(|&index| &self.fields[index])
    }

    /// Whether all raw items of one document always arrive in the same load.
    pub fn has_whole_documents(&self) -> bool {
        self.odata.as_ref().is_some_and(|odata| odata.whole_documents)
    }

    /// Adds to a failure of its read what follows from it, and the way out, if the model lets it be missing.
    pub fn explain_failure(&self, error: &str) -> String {
        match self.need {
            Need::Expected => format!(
                "{error}. While the source `{0}` has not been read for 24 hours, the rows that depend on it are blocked as \
                 `unknown`. Install its service, or, if your system does not use it, say so in the variant: \
                 `raw.{0}.unused = true`",
                self.name
            ),
            _ => error.to_owned(),
        }
    }

    /// The slot of the field that says which company a raw item belongs to.
    pub fn company_slot(&self) -> Option<usize> {
        Some(self.fields[self.odata.as_ref()?.company_code?].slot)
    }

    /// The item types that it feeds.
    pub fn items(&self) -> impl Iterator<Item = ItemTypeId> {
        self.feeds.iter().map(|feed| feed.item)
    }

    /// Whether the source's own time or counter, and not just arrival, decides which update wins.
    pub fn has_own_versions(&self) -> bool {
        self.version.is_some() || self.counter.is_some()
    }

    /// Whether it fills a collection of that item type, so that one item may take many of its rows.
    pub fn collects_into(&self, item_type: ItemTypeId) -> bool {
        self.feeds.iter().any(|feed| feed.item == item_type && !feed.collects.is_empty())
    }

    pub fn read_whole(&self) -> ReadWhole {
        self.odata.as_ref().map_or(ReadWhole::Never, |odata| odata.read_whole)
    }

    /// Whether it takes a deep reconciliation to find the rows that are gone.
    pub fn is_compared_only_deeply(&self) -> bool {
        let is_unscanned = |odata: &OData| odata.whole_documents && odata.reconcile.is_none();
        self.read_whole() == ReadWhole::Deep || self.odata.as_ref().is_some_and(is_unscanned)
    }

    /// Whether its rows may ask for an item's `reread`. Rows that only fill a collection, and come again in
    /// every run, do not.
    pub fn causes_rereads(&self, item_type: ItemTypeId) -> bool {
        self.read_whole() != ReadWhole::Always
            || self.feeds.iter().any(|feed| feed.item == item_type && !feed.change.sets.is_empty())
    }

    /// The item type and slot that hold its rows, if a row that leaves them takes back what it gave to other items.
    pub fn retracts_from(&self) -> Option<(ItemTypeId, usize)> {
        self.snapshots().next().filter(|_| self.feeds.iter().any(|feed| feed.retract))
    }

    /// The item type and slot of each snapshot that holds its rows as they are. The first is their home.
    pub fn snapshots(&self) -> impl Iterator<Item = (ItemTypeId, usize)> {
        let always = self.feeds.iter().filter(|feed| feed.change.when.is_none());
        always.chain(self.feeds.iter().filter(|feed| feed.change.when.is_some())).flat_map(|feed| {
            let whole = feed.collects.iter().filter(|collect| collect.snapshot && collect.copy == Some(0));
            whole.map(|collect| (feed.item, collect.slot))
        })
    }
}
