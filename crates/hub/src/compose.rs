//! Takes the oldest loads off the queue and has the engine merge them, in one write.

use std::num::NonZero;
use std::sync::atomic::Ordering;

use duebridge_engine::store::Changes;
use duebridge_model::Update;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::history::{Entry, Ticket};
use crate::leases::Held;
use crate::pool::{Pool, Space};
use crate::queue::StoredUpdate;
use crate::signal::News;

/// So many updates are decoded and merged at a time, which keeps them in the processor's cache.
const SLICE: usize = 1000;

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
    const SPACE: Space = Space::Compositions;

    fn ticket(&self) -> Ticket {
        Ticket { id: self.id, time: self.started_at }
    }
}

impl Pool {
    /// The lease of whatever writes canonical items.
    pub(crate) fn items_lease(&self) -> String {
        format!("hub/{}/compose", self.name)
    }

    pub(crate) fn hold_items(&self) -> Result<Held<'_>> {
        self.shared.leases.wait_for(&self.items_lease(), "another composition")
    }

    pub(crate) fn compose(&self, held: &Held<'_>) -> Result<Composition> {
        let most = self.shared.config.max_composition_size;
        let (ticket, portions) = (self.next_ticket::<Composition>()?, self.next_portions(most)?);
        let (chunks, mut updates) = (self.read_chunks(&portions)?, Vec::new());
        chunks.iter().try_for_each(|chunk| chunk.updates(self.model(), &mut updates))?;
        updates.sort_unstable_by_key(|update| (update.item_type, update.key));
        let groups: Vec<_> = updates.chunk_by(|a, b| (a.item_type, a.key) == (b.item_type, b.key)).collect();
        let mut changes = self.merge_in_parallel(&groups, ticket)?;

        let raw_items = portions.iter().map(|portion| portion.size).sum();
        let finished = portions.iter().filter(|portion| portion.ends_load());
        let composition = Composition {
            id: ticket.id,
            status: CompositionStatus::Completed,
            raw_items,
            pending: self.pending()?.saturating_sub(raw_items),
            set_aside: finished.map(|portion| portion.waiting.set_aside).sum(),
            items: groups.len() as u64,
            loads: portions.len() as u64,
            first_load_id: portions.first().map(|portion| portion.waiting.load),
            last_load_id: portions.last().map(|portion| portion.waiting.load),
            started_at: ticket.time,
            finished_at: Timestamp::now().max(ticket.time),
        };
        self.dequeue(&portions, &mut changes)?;
        self.record(&composition, &mut changes)?;
        self.store().write(Some(&held.lease), &changes)?;
        self.catching_up.store(raw_items + composition.pending > most, Ordering::Relaxed);
        self.shared.signal.announce(News::Composed);
        self.shared.metrics.composed(&self.name, raw_items);
        Ok(composition)
    }

    /// Groups have no item in common, so each processor takes a run of them.
    fn merge_in_parallel(&self, groups: &[&[StoredUpdate<'_>]], ticket: Ticket) -> Result<Changes> {
        let merge = |groups: &[&[StoredUpdate<'_>]]| {
            let mut changes = Changes::default();
            for slice in groups.chunks(SLICE) {
                let updates = slice.iter().map(|group| fold(group)).collect::<Result<_>>()?;
                changes.append(self.merge(updates, ticket)?);
            }
            Ok(changes)
        };
        if groups.len() <= SLICE {
            return merge(groups);
        }
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(8);
        std::thread::scope(|scope| {
            let runs = groups.chunks(groups.len().div_ceil(threads).max(SLICE));
            let running: Vec<_> = runs.map(|run| scope.spawn(move || merge(run))).collect();
            running.into_iter().try_fold(Changes::default(), |mut all, thread| {
                all.append(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
                Ok(all)
            })
        })
    }

    pub(crate) fn merge(&self, updates: Vec<Update>, ticket: Ticket) -> Result<Changes> {
        let how =
            duebridge_engine::Composition { sequence: ticket.id, today: self.today(), ..Default::default() };
        Ok(self.canonical.compose(updates, &how)?.before)
    }
}

/// One item's updates as one, so that an item with very many takes no more memory than any other.
fn fold(group: &[StoredUpdate<'_>]) -> Result<Update> {
    group[1..].iter().try_fold(group[0].decode()?, |mut all, update| {
        all.change.merge(update.decode()?.change);
        Ok(all)
    })
}
