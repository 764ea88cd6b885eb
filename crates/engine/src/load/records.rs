//! One load of raw items: they become updates, which are composed and, where they can be, published at once.

use std::collections::HashSet;

use duebridge_model::{Mapper, RawType, RawTypeId, Record, RowTypeId, Unreadable, Update, Value, field};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::compose::{Composer, Composition};
use super::content::{Load, Records, streams};
use super::slices::{Cut, Dropped, Slice, SliceProgress, Slices};
use crate::outbox::Outbox;
use crate::publish::{Added, Caches, Diff, Occasion, looks_up_own_source};
use crate::state::Commit;
use crate::store::Chunks;
use crate::{CHUNK, ERASED, Error, ReasonKind, SET_ASIDE};

/// A raw item that belongs to no canonical item.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetAside {
    pub source: String,
    pub key: String,
    pub reason: String,
    pub run_id: String,
    pub at: Timestamp,
}

pub(crate) struct RecordLoad<'a> {
    pub load: &'a Load,
    pub raw_type: RawTypeId,
    pub records: &'a dyn Records,
    pub gone: Vec<Update>,
}

/// The ways to load, fastest first. An attempt that fails has stored and counted nothing.
#[derive(Clone, Copy)]
enum Way {
    PublishInSlices(RowTypeId),
    PublishWhole(RowTypeId),
    /// The changed items are flagged, and published by a later step.
    OnlyCompose,
}

impl RecordLoad<'_> {
    /// Gives what must be committed next.
    pub(crate) fn run(&self, outbox: &mut Outbox, caches: &mut Caches) -> Result<Commit, Error> {
        let pool = &outbox.ledgers.pool;
        let mut erased = HashSet::new();
        for ids in Chunks::new(CHUNK, |after, limit| outbox.ledgers.keys(ERASED, after, limit)) {
            erased.extend(ids?);
        }
        // What raw items take back is known only once their own items are composed, which the last slice does.
        let home = pool.model().raws[self.raw_type].retracts_from().map(|(home, _)| home);
        let can_slice = |row_type| {
            self.gone.is_empty() && home.is_none_or(|home| home == pool.model().rows[row_type].item)
        };
        let mut way =
            match self.load.publishing.filter(|&row_type| streams(pool.model(), row_type, self.raw_type)) {
                Some(row_type) if can_slice(row_type) => Way::PublishInSlices(row_type),
                Some(row_type) => Way::PublishWhole(row_type),
                None => Way::OnlyCompose,
            };
        loop {
            match self.attempt(outbox, caches, &erased, way)? {
                Ok(commit) => return Ok(commit),
                Err(slower) => way = slower,
            }
        }
    }

    fn attempt(
        &self,
        outbox: &mut Outbox,
        caches: &mut Caches,
        erased: &HashSet<String>,
        way: Way,
    ) -> Result<Result<Commit, Way>, Error> {
        let pool = outbox.ledgers.pool.clone();
        let model = &**pool.model();
        let raw = &model.raws[self.raw_type];
        let settings = outbox.committer.writer.settings.clone();
        let (hand_over, cut) = match way {
            Way::PublishInSlices(row) => {
                (Some(row), Some(Cut { item_type: model.rows[row].item, rows: settings.slice.max(1) }))
            }
            Way::PublishWhole(row) => (Some(row), None),
            Way::OnlyCompose => (None, None),
        };
        let how = Composition {
            sequence: self.load.sequence,
            today: settings.today,
            read: Some((self.raw_type, outbox.committer.state.pass)),
            hand_over,
            defers_new_items: hand_over.is_some_and(|row| looks_up_own_source(model, &model.rows[row])),
            in_order: !raw.has_own_versions(),
            ..Composition::default()
        };
        let mut composer = Composer::new(&pool, &how, self.records.count());
        let mut slices = Slices {
            mapper: Mapper::new(
                model,
                self.load.sequence,
                self.load.arrival.as_microsecond(),
                settings.today,
                Unreadable::Store,
            ),
            raw_type: self.raw_type,
            records: self.records.iter(),
            cut,
            erased: raw.debtor.filter(|_| !erased.is_empty()).map(|index| (raw.fields[index].slot, erased)),
            progress: SliceProgress::default(),
        };
        slices.progress.for_last.clone_from(&self.gone);
        let in_one_piece = hand_over.map_or(Way::OnlyCompose, Way::PublishWhole);

        let mut diff = None;
        let mut updates = Vec::new();
        let mut work = Vec::new();
        loop {
            match slices.next(&mut updates) {
                Slice::Filled => composer.add(&mut updates, slices.progress.ended, &mut work)?,
                Slice::OutOfOrder => return Ok(Err(in_one_piece)),
                Slice::End => break,
            }
            let Some(row_type) = hand_over.filter(|_| !work.is_empty()) else { continue };
            let diff = match &mut diff {
                Some(diff) => diff,
                None => diff.insert(Diff::start(model, outbox, caches, row_type, &work, Occasion::Midway)?),
            };
            match diff.add_unstored(outbox, caches, &work)? {
                Added::Yes => work.clear(),
                Added::BatchInTheWay => return Ok(Err(in_one_piece)),
                Added::IdsInDoubt => return Ok(Err(Way::OnlyCompose)),
            }
        }
        composer.changed.drain(..).for_each(|subject| caches.items.forget(subject));
        let deferred = composer.deferred;
        let mut commit = composer.finish();
        if let Some(diff) = diff {
            diff.finish(outbox, &mut commit)?;
        }
        if let Some(row_type) = hand_over {
            outbox.committer.state.tally(&model.rows[row_type].name).deferred += deferred;
        }
        self.count_dropped(outbox, slices.progress.dropped, &mut commit)?;
        Ok(Ok(commit))
    }

    fn count_dropped(
        &self,
        outbox: &mut Outbox,
        dropped: Vec<(Record, Dropped)>,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let pool = &outbox.ledgers.pool;
        let model = pool.model();
        let raw = &model.raws[self.raw_type];
        let mut sent = pool.route(&outbox.destination.name).into_iter().map(|row_type| &model.rows[row_type]);
        let counted_as = sent.find(|row| row.source == Some(self.raw_type));
        let state = &mut outbox.committer.state;
        let set_aside = commit.before.then(SET_ASIDE);
        for (record, why) in dropped {
            let key = key_text(raw, &record);
            let (kind, code) = match why {
                Dropped::Erased => (ReasonKind::Rule, "erased"),
                Dropped::SetAside(_) => (ReasonKind::Unmappable, "unreadable_key"),
            };
            if let Some(row) = counted_as {
                let in_window = state.window.holds_raw_item(model, self.raw_type, &record);
                // Not even the key of an erased debtor's row is kept.
                state.tally(&row.name).drop_locally(
                    kind,
                    code,
                    if kind == ReasonKind::Rule { "" } else { &key },
                    in_window,
                );
            }
            if let Dropped::SetAside(reason) = why {
                let entry = SetAside {
                    source: raw.name.clone(),
                    key,
                    reason,
                    run_id: self.load.run_id.clone(),
                    at: self.load.arrival,
                };
                set_aside.put(&format!("{}/{}", raw.name, entry.key), &serde_json::to_vec(&entry)?);
            }
        }
        Ok(())
    }
}

fn key_text(raw: &RawType, record: &[Value]) -> String {
    let mut text = compact_str::CompactString::default();
    for &index in raw.key_fields() {
        text.push_str(if text.is_empty() { "" } else { "-" });
        field(record, raw.fields[index].slot).write_text(&mut text);
    }
    text.escape_debug().take(200).collect()
}
