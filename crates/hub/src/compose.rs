//! Takes the oldest loads off the queue and has the engine merge them, in one write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use duebridge_engine::store::WriteBatch;
use duebridge_model::Update;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::canonical::CanonicalItems;
use crate::error::Result;
use crate::history::{Entry, History, SequenceNumber};
use crate::leases::Held;
use crate::metrics::Metrics;
use crate::queue::{Queue, StoredUpdate};
use crate::records::Keyspace;
use crate::signal::{News, Signal};

/// One pass that merged raw items into canonical items.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Composition {
    pub id: u64,
    pub status: CompositionStatus,
    /// How many it merged.
    pub raw_items: u64,
    /// How many raw items were left when it ended, without those set aside.
    pub pending: u64,
    /// How many raw items of the loads that it finished were set aside.
    pub set_aside: u64,
    /// How many canonical items they belong to.
    pub items: u64,
    /// How many loads it took, whole or in part.
    pub loads: u64,
    pub first_load_id: Option<u64>,
    pub last_load_id: Option<u64>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub finished_at: Timestamp,
}

/// A composition that fails changes nothing, and leaves no entry.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CompositionStatus {
    Completed,
}

impl Entry for Composition {
    const KEYSPACE: Keyspace = Keyspace::Compositions;

    fn number(&self) -> SequenceNumber {
        SequenceNumber { id: self.id, time: self.started_at }
    }
}

/// Runs one pool's compositions.
pub(crate) struct Compositions {
    pub queue: Queue,
    pub items: CanonicalItems,
    pub history: History,
    /// The most raw items that one composition takes.
    pub max_size: u64,
    /// The last composition was full, and the next follows at once.
    pub catching_up: AtomicBool,
    pub signal: Arc<Signal>,
    pub metrics: Arc<Metrics>,
}

impl Compositions {
    /// `held` is the lease of the items.
    pub(crate) fn compose(&self, held: &Held<'_>) -> Result<Composition> {
        let number = self.history.next_number::<Composition>()?;
        let segments = self.queue.next_segments(self.max_size)?;
        let chunks = self.queue.read_chunks(&segments)?;
        let mut updates = Vec::new();
        chunks.iter().try_for_each(|chunk| chunk.updates(self.items.model(), &mut updates))?;
        updates.sort_unstable_by_key(|update| (update.item_type, update.key));
        let groups: Vec<_> = updates.chunk_by(|a, b| (a.item_type, a.key) == (b.item_type, b.key)).collect();
        let raw_items = segments.iter().map(|segment| segment.size).sum();
        let finished = segments.iter().filter(|segment| segment.ends_load());
        let mut composition = Composition {
            id: number.id,
            status: CompositionStatus::Completed,
            raw_items,
            pending: 0,
            set_aside: finished.map(|segment| segment.waiting.set_aside).sum(),
            items: groups.len() as u64,
            loads: segments.len() as u64,
            first_load_id: segments.first().map(|segment| segment.waiting.load),
            last_load_id: segments.last().map(|segment| segment.waiting.load),
            started_at: number.time,
            finished_at: number.time,
        };
        self.items.merge(held, number.id, groups.len(), &|index| fold(groups[index]), || {
            composition.pending = self.queue.pending()?.saturating_sub(raw_items);
            composition.finished_at = self.history.clock.now().max(number.time);
            let mut records = WriteBatch::default();
            self.queue.dequeue(&segments, &mut records)?;
            self.history.record(&composition, &mut records).map(|()| records)
        })?;
        self.catching_up.store(raw_items + composition.pending > self.max_size, Ordering::Relaxed);
        self.signal.announce(News::Composed);
        self.metrics.composed(&self.history.records.pool, raw_items);
        Ok(composition)
    }
}

/// One item's updates as one, so that an item with very many takes no more memory than any other.
fn fold(group: &[StoredUpdate<'_>]) -> Result<Update, duebridge_engine::Error> {
    group[1..].iter().try_fold(group[0].decode()?, |mut all, update| {
        all.change.merge(update.decode()?.change);
        Ok(all)
    })
}
