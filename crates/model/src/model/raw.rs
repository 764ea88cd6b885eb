//! Raw types: what a source sends, and where it is read.

use std::sync::Arc;

use super::feed::Feed;
use crate::expr::Expr;
use crate::{ItemTypeId, RecordType, Type};

/// What a source sends. A raw item is a [`Record`](crate::Record) with each field in its slot.
#[derive(Debug)]
pub struct RawType {
    pub name: String,
    pub fields: Vec<RawField>,
    pub record: Arc<RecordType>,
    pub idoc: bool,
    pub odata: Option<OData>,
    /// The field, as an index into `fields`, that names the debtor whose data this is.
    pub debtor: Option<usize>,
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
    /// The width to which some service pads it with zeros.
    pub pad: Option<usize>,
    /// Whether a field that the source leaves out clears what is stored. `None` leaves it to the input's kind.
    pub missing_clears: Option<bool>,
    /// How files write this date, in `strftime` notation.
    pub format: Option<String>,
    /// How files write this decimal.
    pub decimal_mark: Option<char>,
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
    pub paging: Paging,
    /// Rows that share their first key field are only ever loaded together.
    pub whole_documents: bool,
    pub reconcile: Option<Reconcile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Paging {
    Key,
    Skip,
    Link,
}

/// The fields that tell which rows are open, for comparing them with the stored ones.
#[derive(Debug, Clone)]
pub struct Reconcile {
    pub status: usize,
    /// The status of an open row.
    pub open: String,
    pub cleared_on: usize,
    pub cleared_days: i64,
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

    /// The item type and slot of each snapshot that holds its rows as they are. The first is their home.
    pub fn snapshots(&self) -> impl Iterator<Item = (ItemTypeId, usize)> {
        let always = self.feeds.iter().filter(|feed| feed.change.when.is_none());
        always.chain(self.feeds.iter().filter(|feed| feed.change.when.is_some())).flat_map(|feed| {
            let whole = feed.collects.iter().filter(|collect| collect.snapshot && collect.copy == Some(0));
            whole.map(|collect| (feed.item, collect.slot))
        })
    }
}
