//! What a pool has done and what it has left, for Prometheus.

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::publication::Delivered;
use crate::status::{PoolStatus, TargetStatus};

type Labels = Vec<(&'static str, String)>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// Counters are this process's. Gauges are read from the store, so all hubs on it agree.
#[derive(Default)]
pub(crate) struct Metrics {
    loads: Family<Labels, Counter>,
    raw_items: Family<Labels, Counter>,
    compositions: Family<Labels, Counter>,
    publications: Family<Labels, Counter>,
    rows: Family<Labels, Counter>,
    pending: Family<Labels, Gauge>,
    pending_age: Family<Labels, Gauge>,
    outbox: Family<Labels, Gauge>,
    undelivered: Family<Labels, Gauge>,
    target_up: Family<Labels, Gauge>,
}

impl Metrics {
    pub(crate) fn registry(&self) -> Registry {
        let mut registry = Registry::default();
        let hub = registry.sub_registry_with_prefix("duebridge_hub");
        hub.register("loads", "Loads stored", self.loads.clone());
        hub.register("raw_items", "Raw items, by what became of them", self.raw_items.clone());
        hub.register("compositions", "Compositions completed", self.compositions.clone());
        hub.register("publications", "Passes to a target, by how they ended", self.publications.clone());
        hub.register("rows", "Rows that a target has answered", self.rows.clone());
        hub.register("pending_raw_items", "Raw items that wait to be composed", self.pending.clone());
        hub.register(
            "pending_age_seconds",
            "How long the oldest of them has waited",
            self.pending_age.clone(),
        );
        hub.register("outbox_batches", "Batches that a target has not answered", self.outbox.clone());
        hub.register(
            "undelivered_rows",
            "Rows that are held back or were rejected",
            self.undelivered.clone(),
        );
        hub.register("target_up", "Whether the last publication went through", self.target_up.clone());
        registry
    }

    pub(crate) fn loaded(&self, pool: &str, count: u64, set_aside: u64, duplicates: u64) {
        self.loads.get_or_create(&labels([("pool", pool)])).inc();
        let queued = count - set_aside - duplicates;
        for (outcome, count) in [("queued", queued), ("set_aside", set_aside), ("duplicate", duplicates)] {
            self.raw_items.get_or_create(&labels([("pool", pool), ("outcome", outcome)])).inc_by(count);
        }
    }

    pub(crate) fn composed(&self, pool: &str, raw_items: u64) {
        self.compositions.get_or_create(&labels([("pool", pool)])).inc();
        self.raw_items.get_or_create(&labels([("pool", pool), ("outcome", "composed")])).inc_by(raw_items);
    }

    pub(crate) fn delivered(&self, pool: &str, target: &str, delivered: &Delivered) {
        let with = |outcome| labels([("pool", pool), ("target", target), ("outcome", outcome)]);
        self.publications
            .get_or_create(&with(if delivered.error.is_some() { "failed" } else { "completed" }))
            .inc();
        self.rows.get_or_create(&with("stored")).inc_by(delivered.stored);
        self.rows.get_or_create(&with("rejected")).inc_by(delivered.rejected);
    }

    pub(crate) fn refresh(&self, status: &PoolStatus) {
        let pool = ("pool", status.name.as_str());
        let age = status.pending_since.map_or(0, |since| Timestamp::now().duration_since(since).as_secs());
        self.pending.get_or_create(&labels([pool])).set(status.pending as i64);
        self.pending_age.get_or_create(&labels([pool])).set(age.max(0));
        for (name, TargetStatus { outbox, held, rejected, conflict, unmappable, error, .. }) in
            &status.targets
        {
            let target = ("target", name.as_str());
            self.outbox.get_or_create(&labels([pool, target])).set(*outbox as i64);
            self.target_up.get_or_create(&labels([pool, target])).set(error.is_none().into());
            let counts =
                [("held", held), ("rejected", rejected), ("conflict", conflict), ("unmappable", unmappable)];
            for (status, count) in counts {
                self.undelivered
                    .get_or_create(&labels([pool, target, ("status", status)]))
                    .set(*count as i64);
            }
        }
    }
}
