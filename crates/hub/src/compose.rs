//! Takes the oldest loads off the queue and has the engine merge them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use duebridge_engine::Effect;
use duebridge_engine::store::WriteBatch;
use duebridge_formats::{Turn, wait_for_turn};
use duebridge_model::{Item, Update, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::canonical::CanonicalItems;
use crate::erased::ErasedList;
use crate::error::Result;
use crate::history::{Entry, History, SequenceNumber};
use crate::leases::Held;
use crate::load::Load;
use crate::metrics::Metrics;
use crate::overflow;
use crate::queue::{Queue, Segment, StoredUpdate};
use crate::records::Keyspace;
use crate::signal::{News, Signal};
use crate::size::{Fold, STEP_BYTES, SURELY_SMALL, Size};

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

/// A composition that fails leaves no entry, and its loads stay in the queue.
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
    pub erased: ErasedList,
    /// The most raw items that one composition takes.
    pub max_size: u64,
    /// The last composition was full, and the next follows at once.
    pub catching_up: AtomicBool,
    pub signal: Arc<Signal>,
    pub metrics: Arc<Metrics>,
}

/// The queued updates of one item.
type Updates<'a> = &'a [StoredUpdate<'a>];

impl Compositions {
    /// `held` is the lease of the items.
    pub(crate) fn compose(&self, held: &Held<'_>) -> Result<Composition> {
        self.merge(held, self.queue.next_segments(self.max_size)?)
    }

    /// For a caller that goes on until the queue is empty, and so may leave several loads half composed.
    pub(crate) fn compose_abreast(&self, held: &Held<'_>) -> Result<Composition> {
        self.merge(held, self.queue.next_segments_abreast(self.max_size)?)
    }

    fn merge(&self, held: &Held<'_>, segments: Vec<Segment>) -> Result<Composition> {
        let number = self.history.next_number::<Composition>()?;
        let now = self.prepare(held)?;
        let chunks = self.queue.read_chunks(&segments)?;
        let mut updates = Vec::new();
        chunks.iter().try_for_each(|chunk| chunk.updates(self.items.model(), &mut updates))?;
        let erased = self.erased.read()?;
        updates.retain(|update| !erased.contains(update.item_type, update.key));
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
        let mut turn = None;
        let mut steps = self.steps(&groups, now, &mut turn)?;
        let last = steps.pop().unwrap_or_default();
        // Merging twice changes nothing, so the loads leave the queue with the last step.
        for step in steps {
            let update = |index: usize| fold(step[index], now);
            self.items
                .apply(held, number.id, Effect::Merge, step.len(), &update, || Ok(WriteBatch::default()))?;
        }
        self.items.apply(
            held,
            number.id,
            Effect::Merge,
            last.len(),
            &|index| fold(last[index], now),
            || {
                composition.pending = self.queue.pending()?.saturating_sub(raw_items);
                composition.finished_at = self.history.clock.now().max(number.time);
                let mut records = WriteBatch::default();
                self.queue.dequeue(&segments, &mut records)?;
                self.history.record(&composition, &mut records).map(|()| records)
            },
        )?;
        let is_cut = segments.iter().any(|segment| !segment.ends_load());
        self.catching_up.store(is_cut || raw_items + composition.pending > self.max_size, Ordering::Relaxed);
        self.signal.announce(News::Composed);
        self.metrics.composed(&self.history.records.pool, raw_items);
        Ok(composition)
    }

    /// Composes every load that has been acknowledged so far.
    pub(crate) fn compose_all(&self, held: &Held<'_>) -> Result<()> {
        let last = self.prepare(held)?.id;
        while self.queue.has_up_to(last)? {
            self.compose_abreast(held)?;
        }
        Ok(())
    }

    /// Comes before any change of the items. Gives the last load's id, with the present time or a later one.
    pub(crate) fn prepare(&self, held: &Held<'_>) -> Result<SequenceNumber> {
        let last = self.history.last_number::<Load>()?;
        let now = SequenceNumber { time: last.time.max(self.history.clock.now()), ..last };
        self.items.thaw(held, &self.history.records, now.latest_version()).map(|()| now)
    }

    /// Cuts the items into steps that each fit into memory, and leaves out those that would grow too large. It
    /// takes the `turn` if an item is large.
    fn steps<'a>(
        &self,
        groups: &[Updates<'a>],
        now: SequenceNumber,
        turn: &mut Option<Turn>,
    ) -> Result<Vec<Vec<Updates<'a>>>> {
        let (mut steps, mut step, mut step_bytes) = (Vec::new(), Vec::new(), 0);
        for of_type in groups.chunk_by(|a, b| a[0].item_type == b[0].item_type) {
            let keys: Vec<&str> = of_type.iter().map(|group| group[0].key).collect();
            let sizes =
                self.items.pool.sizes(of_type[0][0].item_type, &keys).collect::<Result<Vec<_>, _>>()?;
            for (&group, stored) in of_type.iter().zip(sizes.into_iter().flatten()) {
                let bytes = stored + group.iter().map(StoredUpdate::bytes).sum::<usize>();
                if bytes > SURELY_SMALL {
                    turn.get_or_insert_with(wait_for_turn);
                    if !self.has_room(group, now)? {
                        continue;
                    }
                }
                if step_bytes + bytes > STEP_BYTES && !step.is_empty() {
                    steps.push(std::mem::take(&mut step));
                    step_bytes = 0;
                }
                step.push(group);
                step_bytes += bytes;
            }
        }
        steps.push(step);
        Ok(steps)
    }

    /// Sets the updates aside if their item has none.
    fn has_room(&self, group: Updates<'_>, now: SequenceNumber) -> Result<bool> {
        let Update { item_type, key, change } = fold(group, now)?;
        let load = change.newest().map_or(0, |version| version.load);
        let mut item = self.items.pool.items(item_type, &[&key])?.pop().unwrap_or_default();
        let old = Size::of(&item);
        item.merge(change);
        let has_room = Size::of(&item).may_follow(old);
        if !has_room {
            overflow::set_aside(&self.history, load, &self.items.model().items[item_type].name, &key)?;
        }
        Ok(has_room)
    }
}

/// One item's updates as one.
fn fold(group: Updates<'_>, now: SequenceNumber) -> Result<Update, duebridge_engine::Error> {
    let mut all = Fold::default();
    for update in group {
        all.add(in_time(update.decode()?.change, now));
    }
    Ok(Update { item_type: group[0].item_type, key: group[0].key.into(), change: all.finish() })
}

/// Takes out a time far in the future, which 0.1.0 may have queued. A delete then counts as of now.
fn in_time(mut change: Item, now: SequenceNumber) -> Item {
    match change.newest().filter(|version| version.time > now.latest_version()) {
        Some(version) if !change.is_live() => {
            Item::tombstone(Version { time: now.time.as_microsecond(), ..version.clone() })
        }
        _ => {
            change.backdate(now.latest_version());
            change
        }
    }
}
