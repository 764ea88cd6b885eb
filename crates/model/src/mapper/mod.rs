//! Turns the raw items of one load into versioned updates.

mod collect;
mod feed;
mod load;
mod retract;
mod shared_snapshots;
mod snapshots;
mod steps;

use jiff::civil::Date;

pub use feed::{Stamp, Update};
use load::LoadState;
pub use load::Unreadable;
pub use retract::retract;
use snapshots::Snapshots;
use steps::Mapped;
pub(crate) use steps::holds;

use crate::expr::{Buffers, Computed, Env};
use crate::{Model, NoLookups, RawTypeId, ReadWhole, Record, Value, Version};

pub struct Mapper<'a> {
    model: &'a Model,
    load: LoadState,
    buffers: Buffers,
    today: Date,
}

impl<'a> Mapper<'a> {
    /// `arrival`, in microseconds, must not be below that of an earlier load.
    pub fn new(model: &'a Model, load: u64, arrival: i64, today: Date, unreadable: Unreadable) -> Self {
        let arrival = Version { time: arrival, load, ..Version::default() };
        let load = LoadState { unreadable, arrival, snapshots: Snapshots::default() };
        Self { model, load, buffers: Buffers::default(), today }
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
        self.load.arrival.position += 1;
        let (raw, computed) = (Value::Record(raw.clone()), Computed::default());
        let mut lookups = NoLookups;
        let mut env = Env::new(&raw, &computed, std::mem::take(&mut self.buffers), self.today, &mut lookups);
        let raw_type = &self.model.raws[raw_type];
        let result = feed::map_feeds(&mut self.load, raw_type, stamp, &mut env, out).or_else(|reason| {
            out.truncate(length);
            if raw_type.read_whole() == ReadWhole::Never {
                shared_snapshots::spoil_snapshots(&mut self.load, raw_type, &reason, &mut env, out);
            }
            if out.len() > length { Ok(()) } else { Err(reason) }
        });
        self.buffers = env.into_buffers();
        result
    }

    /// For a document that was deleted at the source: empties each snapshot that it fills. `raw` needs to hold
    /// only the document's key.
    pub fn vanish(&mut self, raw_type: RawTypeId, raw: &Record, out: &mut Vec<Update>) {
        self.load.arrival.position += 1;
        let (raw, computed, mut lookups) = (Value::Record(raw.clone()), Computed::default(), NoLookups);
        let mut env = Env::new(&raw, &computed, Buffers::default(), self.today, &mut lookups);
        shared_snapshots::empty_snapshots(&self.load, &self.model.raws[raw_type], &mut env, out);
    }
}
