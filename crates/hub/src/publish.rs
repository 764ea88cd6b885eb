//! Publishes a pool to its targets, and keeps the history of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use duebridge_engine::store::WriteBatch;
use jiff::Timestamp;

use crate::error::Result;
use crate::history::{History, SequenceNumber};
use crate::publication::{Delivered, Publication, PublicationStatus, UnreportedRun};
use crate::records::Keyspace;
use crate::target::PoolTarget;

pub(crate) struct Publications {
    pub targets: Arc<[PoolTarget]>,
    pub history: History,
    /// Whether there is a control plane.
    pub are_reported: bool,
}

impl Publications {
    /// Gives the target of that name, or all of them.
    pub(crate) fn targets<'a>(&'a self, only: Option<&'a str>) -> impl Iterator<Item = &'a PoolTarget> {
        self.targets.iter().filter(move |target| only.is_none_or(|name| name == target.name))
    }

    /// All targets go at once, so that one that is down holds up no other.
    pub(crate) fn publish(&self, only: Option<&str>, allow_mass_removal: bool) -> Result<Publication> {
        let started_at = self.history.clock.now();
        let deliver = |target: &PoolTarget| {
            let outcome = target.lease.wait().and_then(|held| target.deliver(&held, allow_mass_removal));
            let failed = |error| {
                let mut delivered = Delivered::default();
                delivered.fail(error);
                delivered
            };
            (target.name.clone(), outcome.unwrap_or_else(failed))
        };
        let targets = std::thread::scope(|scope| {
            let running: Vec<_> = self.targets(only).map(|target| scope.spawn(|| deliver(target))).collect();
            let ended = running.into_iter().map(|thread| thread.join());
            ended.map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        self.record(targets, started_at)
    }

    pub(crate) fn record(
        &self,
        targets: BTreeMap<String, Delivered>,
        started_at: Timestamp,
    ) -> Result<Publication> {
        let SequenceNumber { id, time: finished_at } = self.history.next_number::<Publication>()?;
        let failed = targets.values().any(|target| target.error.is_some());
        let status = if failed { PublicationStatus::Failed } else { PublicationStatus::Completed };
        let publication = Publication { id, status, targets, started_at, finished_at };
        let mut changes = WriteBatch::default();
        self.history.record(&publication, &mut changes)?;
        for target in self.targets.iter().filter(|_| self.are_reported) {
            if let Some(run) = self.run_at(target, &publication) {
                self.history.records.put(
                    Keyspace::Unreported,
                    &publication.run_key(&target.name),
                    &run,
                    &mut changes,
                )?;
            }
        }
        self.history.records.store.write(None, &changes)?;
        Ok(publication)
    }

    fn run_at(&self, target: &PoolTarget, publication: &Publication) -> Option<UnreportedRun> {
        let Delivered { tallies, error, .. } = publication.targets.get(&target.name)?;
        let objects = target.rows.iter().map(|&row| target.pool.model().rows[row].name.clone());
        let with_tally = |object: String| (object.clone(), tallies.get(&object).cloned().unwrap_or_default());
        Some(UnreportedRun {
            id: format!("{}-{}-{}", self.history.records.pool, target.name, publication.id),
            tallies: objects.map(with_tally).collect(),
            error: error.clone(),
            started_at: publication.started_at,
            finished_at: publication.finished_at,
        })
    }
}
