//! What a pipeline is given to load.

use compact_str::CompactString;
use duebridge_model::{Item, Model, RawTypeId, Record, RowTypeId, Update};
use jiff::Timestamp;

use crate::publish::looks_up_own_source;
use crate::window::Covers;

/// When a batch is loaded, and for what.
#[derive(Debug, Clone, Default)]
pub struct Load {
    /// Above that of every load before.
    pub sequence: u64,
    /// Not before that of any earlier load. It is the version of raw items that have no time of their own.
    pub arrival: Timestamp,
    /// The run that raw items which are set aside are listed under.
    pub run_id: String,
    /// The row type that the caller publishes next. Where the model [allows it](streams), its rows go out with the load.
    pub publishing: Option<RowTypeId>,
}

pub enum Content<'a> {
    /// Raw items, of which none is older than what was loaded before.
    Records {
        raw_type: RawTypeId,
        records: Box<dyn Records + 'a>,
        /// Updates that empty the items which the source no longer has.
        gone: Vec<Update>,
    },
    /// Stored items, in key order, that the source has found to be up to date. They count as read, and their rows
    /// are compared with what the target has. `covers` says which of an item's records the source has seen.
    Confirmed {
        raw_type: RawTypeId,
        items: Vec<(CompactString, Item)>,
        covers: Box<Covers<'a>>,
    },
    /// The same for items that a delta has brought once more. They count as read, and are not rendered.
    Repeated {
        raw_type: RawTypeId,
        items: Vec<(CompactString, Item)>,
        covers: Box<Covers<'a>>,
        /// They will also come as confirmed, which counts them for the row type that is being published.
        are_confirmed_later: bool,
    },
    Nothing,
}

/// Raw items that can be gone through more than once.
pub trait Records {
    fn count(&self) -> usize;
    fn iter(&self) -> Box<dyn Iterator<Item = Record> + '_>;
}

impl Records for Vec<Record> {
    fn count(&self) -> usize {
        self.len()
    }

    fn iter(&self) -> Box<dyn Iterator<Item = Record> + '_> {
        Box::new(self[..].iter().cloned())
    }
}

/// Whether the row type can be published load by load while `raw` is read, because nothing later can change its rows,
/// or only add a reason that blocks them. A row without any reason then waits for the end of the read.
pub fn streams(model: &Model, row_type: RowTypeId, raw: RawTypeId) -> bool {
    let row = &model.rows[row_type];
    let source = &model.raws[raw];
    let arrives_whole = source.has_whole_documents()
        && source.snapshots().next().is_some_and(|(item_type, _)| item_type == row.item);
    row.source == Some(raw)
        && row.reads.last() == Some(&raw)
        && (row.blocking.is_some() || !looks_up_own_source(model, row))
        && (arrives_whole || !source.collects_into(row.item))
}
