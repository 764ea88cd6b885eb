//! Turns the raw items of one load into versioned updates.

mod collect;
mod feed;
mod shared_snapshots;

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::expr::{Buffers, Computed, Env, Expr};
use crate::snapshots::Snapshots;
use crate::{Item, ItemTypeId, Model, NoLookups, RawTypeId, Record, Value, Version};

/// Stands between the parts of an item's key.
pub const KEY_SEPARATOR: char = '\u{1f}';
pub const MAX_KEY_BYTES: usize = 255;

/// A change to one canonical item.
#[derive(Debug, Clone, PartialEq)]
pub struct Update {
    pub item_type: ItemTypeId,
    pub key: CompactString,
    pub change: Item,
}

/// A version that the input's envelope gives, as an IDoc's control record does.
#[derive(Debug, Clone, Default)]
pub struct Stamp {
    pub time: Option<Timestamp>,
    pub counter: CompactString,
}

/// What becomes of a raw item with a value that cannot be read. Inside a snapshot it is always stored,
/// since leaving it out would remove its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// The raw item is refused.
    SetAside,
    /// The value is stored as bad, and the rows that use it cannot be mapped until it is read again.
    Store,
}

pub struct Mapper<'a> {
    model: &'a Model,
    unreadable: Unreadable,
    /// The version of what is being mapped, unless its source gives one.
    arrival: Version,
    buffers: Buffers,
    snapshots: Snapshots,
    today: Date,
}

/// The error is why the raw item is set aside.
type Mapped<T> = Result<T, Arc<str>>;

impl<'a> Mapper<'a> {
    /// `arrival`, in microseconds, must not be below that of an earlier load.
    pub fn new(model: &'a Model, load: u64, arrival: i64, today: Date, unreadable: Unreadable) -> Self {
        let arrival = Version { time: arrival, load, ..Version::default() };
        Self {
            model,
            unreadable,
            arrival,
            buffers: Buffers::default(),
            snapshots: Snapshots::default(),
            today,
        }
    }

    /// Appends the updates of the load's next raw item; or none of them, and says why it is set aside.
    pub fn map(
        &mut self,
        raw_type: RawTypeId,
        raw: &Record,
        stamp: &Stamp,
        out: &mut Vec<Update>,
    ) -> Mapped<()> {
        let length = out.len();
        self.arrival.position += 1;
        let (raw, computed) = (Value::Record(raw.clone()), Computed::default());
        let mut lookups = NoLookups;
        let mut env = Env::new(&raw, &computed, std::mem::take(&mut self.buffers), self.today, &mut lookups);
        let result = self.map_feeds(raw_type, stamp, &mut env, out).or_else(|reason| {
            out.truncate(length);
            self.spoil_snapshots(raw_type, &reason, &mut env, out);
            if out.len() > length { Ok(()) } else { Err(reason) }
        });
        self.buffers = env.into_buffers();
        result
    }

    /// `version` with a part above all before it in this load.
    fn next(&mut self, version: &Version) -> Version {
        self.arrival.part += 1;
        Version { part: self.arrival.part, ..version.clone() }
    }

    fn readable<'v>(&self, value: &'v Value) -> Mapped<&'v Value> {
        match value.fault() {
            Some(reason) if self.unreadable == Unreadable::SetAside => Err(reason.clone()),
            _ => Ok(value),
        }
    }
}

/// Whether the condition is met, or `otherwise` if there is none.
#[inline(always)]
pub(crate) fn holds<'e>(condition: Option<&'e Expr>, otherwise: bool, env: &mut Env<'e>) -> Mapped<bool> {
    match condition {
        Some(condition) => condition.test(env),
        None => Ok(otherwise),
    }
}
