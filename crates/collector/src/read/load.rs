//! One load: rows become updates, which are composed and, where they can be, planned at once.

use std::collections::HashSet;

use duebridge_engine::store::Changes;
use duebridge_engine::{Commit, Composition, ReasonKind, group};
use duebridge_model::{Mapper, RawType, RawTypeId, Record, RowTypeId, Update, Value, field};
use duebridge_source_odata::Rows;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::query::odata;
use super::reconcile::Sightings;
use super::slices::Cut;
use super::wanted::{self, Wanted, document_key, number_field};
use crate::error::Halt;
use crate::itinerary::{Read, streams};
use crate::session::Session;
use crate::state::Position;

/// The ids of debtors whose rows must not come back.
pub(crate) const ERASED: &str = "erased";
/// Rows that belong to no item, by source and key.
pub(crate) const SET_ASIDE: &str = "set-aside";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SetAside {
    pub source: String,
    pub key: String,
    pub reason: String,
    pub run_id: String,
    pub at: Timestamp,
}

/// One unit of rows to load.
struct Unit<'a> {
    raw_type: RawTypeId,
    /// The row type that is planned at once.
    hand_over: Option<RowTypeId>,
    parts: &'a [Rows],
    /// The documents that a scan did not see, and that this read did not find either.
    missed: Vec<(String, Wanted)>,
    /// Takes what was asked for off its list.
    answered: Changes,
    next: &'a Position,
}

fn key_text(raw: &RawType, row: &[Value]) -> String {
    let mut text = compact_str::CompactString::default();
    for &index in &odata(raw).key {
        text.push_str(if text.is_empty() { "" } else { "-" });
        field(row, raw.fields[index].slot).write_text(&mut text);
    }
    text.escape_debug().take(200).collect()
}

impl Session<'_> {
    pub(super) fn load(
        &mut self,
        row_type: RowTypeId,
        raw_type: RawTypeId,
        read: Read,
        parts: &[Rows],
        next: &Position,
    ) -> Result<(), Halt> {
        let (raw, mut answered, mut missed) = (&self.model.raws[raw_type], Commit::default(), Vec::new());
        if let Some(space) = wanted::space(raw, read) {
            missed = self.answered(&space, next, &mut answered)?;
            missed.retain(|(_, wanted)| wanted.missed);
        }
        if !missed.is_empty() {
            let numbers = parts.iter().flatten().filter_map(|row| row.text(odata(raw).key[0]));
            let found: HashSet<String> = numbers.map(document_key).collect();
            missed.retain(|(key, _)| !found.contains(key));
        }
        let hand_over = streams(&self.model, row_type, raw_type).then_some(row_type);
        let item_type =
            hand_over.filter(|_| missed.is_empty()).map(|row_type| self.model.rows[row_type].item);
        let unit = Unit { raw_type, hand_over, parts, missed, answered: answered.after, next };
        self.sliced(item_type, |session, cut| session.load_in_slices(&unit, cut))
    }

    /// Gives `false` if the unit must be loaded in one piece: its keys do not rise, or they run into a batch that is
    /// on its way. Nothing of the unit has then been stored or counted.
    fn load_in_slices(&mut self, unit: &Unit<'_>, cut: Cut) -> Result<bool, Halt> {
        let (pool, &Unit { raw_type, hand_over, parts, .. }) = (self.pool.clone(), unit);
        let (model, raw) = (&**pool.model(), &pool.model().raws[raw_type]);
        let how = Composition {
            sequence: self.state.load,
            today: self.today,
            read: Some((raw_type, self.publisher.state().pass)),
            hand_over,
            in_order: !raw.has_own_versions(),
        };
        let mut composer = pool.composer(&how, parts.iter().map(Rows::len).sum());
        let mut slices = self.slices(model, raw_type, parts, cut)?;
        let mut sightings =
            self.state.full_read.as_ref().filter(|full| full.sweep).map(|_| Sightings::default());
        let counter = hand_over.map(|row_type| (row_type, self.counter(row_type, None)));
        let mut plan =
            counter.as_ref().map(|(row_type, seen)| self.publisher.start_plan(model, *row_type, seen));
        let (mut commit, mut updates, mut work) = (Commit::default(), Vec::new(), Vec::new());
        while slices.next(&mut updates) {
            self.ask_for_rereads(raw_type, &updates, &slices.recent, &mut commit)?;
            sightings.iter_mut().for_each(|sightings| sightings.note(raw, &updates));
            if !unit.missed.is_empty() {
                updates.extend(self.vanished(&mut slices.mapper, raw_type, &unit.missed)?);
                group(&mut updates);
            }
            composer.add(&mut updates, &mut work)?;
            if let Some(plan) = &mut plan
                && !self.publisher.plan_more(plan, &work)?
            {
                return Ok(false);
            }
            work.clear();
        }
        if slices.out_of_order {
            return Ok(false);
        }

        let composed = composer.finish();
        commit.after.append(composed.after);
        commit.after.append(unit.answered.clone());
        if let Some(plan) = plan {
            self.publisher.conclude(plan, &mut commit)?;
        }
        if let Some(sightings) = sightings {
            self.keep_sightings(raw, &sightings, &mut commit)?;
        }
        self.count_dropped(raw_type, slices.dropped, &mut commit)?;
        commit.before.append(composed.before);
        self.finish_unit(unit.next, commit, hand_over.is_some()).map(|()| true)
    }

    /// Moves on and writes the commit. If it was `planned`, its batches start on their way.
    pub(super) fn finish_unit(&mut self, next: &Position, commit: Commit, planned: bool) -> Result<(), Halt> {
        self.move_to(next.clone());
        if planned {
            Ok(self.publisher.commit_and_send(self.checkpoint(commit)?)?)
        } else {
            self.save(commit)
        }
    }

    /// Updates that empty the documents which SAP no longer has, if anything in them is still open. SAP archives
    /// the others, and they stay as they were.
    fn vanished(
        &self,
        mapper: &mut Mapper<'_>,
        raw_type: RawTypeId,
        missed: &[(String, Wanted)],
    ) -> Result<Vec<Update>, Halt> {
        let (raw, mut all) = (&self.model.raws[raw_type], Vec::new());
        let (Some(scanned), Some((home, slot))) = (self.scanned(raw), raw.snapshots().next()) else {
            return Ok(all);
        };
        let (mut updates, mut documents) = (Vec::new(), Vec::new());
        for (document, number) in
            missed.iter().filter_map(|(_, wanted)| wanted.fields.first()?.1.first()).enumerate()
        {
            let mut row = vec![Value::Absent; raw.record.width()];
            row[number_field(raw).slot] = Value::text(number);
            mapper.vanish(raw_type, &row.into(), &mut updates);
            documents.resize(updates.len(), document);
        }
        let (mut open, mut stored) = (vec![false; missed.len()], vec![false; updates.len()]);
        for item_type in self.model.items.ids() {
            let of_type: Vec<usize> =
                (0..updates.len()).filter(|&index| updates[index].item_type == item_type).collect();
            let items = self
                .pool
                .items(item_type, &of_type.iter().map(|&index| &*updates[index].key).collect::<Vec<_>>())?;
            for (index, item) in of_type.into_iter().zip(items) {
                stored[index] = item.is_live();
                open[documents[index]] |=
                    item_type == home && item.elements(slot).any(|row| scanned.is_open(row));
            }
        }
        all.extend(
            updates
                .into_iter()
                .enumerate()
                .filter(|(index, _)| stored[*index] && open[documents[*index]])
                .map(|(_, update)| update),
        );
        Ok(all)
    }

    fn count_dropped(
        &mut self,
        raw_type: RawTypeId,
        dropped: Vec<(Record, Option<String>)>,
        commit: &mut Commit,
    ) -> Result<(), Halt> {
        let model = self.model.clone();
        let raw = &model.raws[raw_type];
        let slots = odata(raw).delta.iter().map(|&index| raw.fields[index].slot).collect();
        let in_window = self.dated(slots, self.run.from.map(|from| self.host.day(from)));
        let counted_as =
            self.rows.iter().copied().find(|&row_type| model.rows[row_type].source == Some(raw_type));
        let aside = commit.before.then(SET_ASIDE);
        for (row, reason) in dropped {
            let key = key_text(raw, &row);
            let (kind, code) = if reason.is_some() {
                (ReasonKind::Unmappable, "unreadable_key")
            } else {
                (ReasonKind::Rule, "erased")
            };
            if let Some(row_type) = counted_as {
                self.publisher.tally(row_type).drop_locally(kind, code, &key, in_window(&row));
            }
            if let Some(reason) = reason {
                let record = SetAside {
                    source: raw.name.clone(),
                    key,
                    reason,
                    run_id: self.run.id.clone(),
                    at: self.run.started_at,
                };
                aside.put(&format!("{}/{}", raw.name, record.key), &serde_json::to_vec(&record)?);
            }
        }
        Ok(())
    }
}
