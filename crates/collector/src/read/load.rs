//! One load: rows become updates, which are composed and, where they can be, planned at once.

use std::collections::HashSet;

use duebridge_engine::{Commit, Composition, ReasonKind};
use duebridge_model::{Mapper, RawType, Record, Stamp, Unreadable, Update, Value, field, unpad};
use duebridge_odata::Rows;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::convert::Converter;
use super::query::odata;
use super::wanted::{self, Wanted, document_key, number_field};
use crate::error::Halt;
use crate::itinerary::{Read, streams};
use crate::session::Session;
use crate::state::{Mode, Position};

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

/// The rows of one unit, as updates.
#[derive(Default)]
pub(super) struct Mapped {
    pub updates: Vec<Update>,
    /// For each update, whether its row is dated in the delta.
    pub recent: Vec<bool>,
    /// Rows that gave no update, each with why it was set aside, or `None` if its debtor is erased.
    pub dropped: Vec<(Record, Option<String>)>,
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
    pub(super) fn mapper<'m>(&self, model: &'m duebridge_model::Model) -> Mapper<'m> {
        Mapper::new(
            model,
            self.state.load,
            self.state.arrival.as_microsecond(),
            self.today,
            Unreadable::Store,
        )
    }

    pub(super) fn map(
        &self,
        mapper: &mut Mapper<'_>,
        raw_type: usize,
        parts: Vec<Rows>,
    ) -> Result<Mapped, Halt> {
        let raw = &self.model.raws[raw_type];
        let debtor = raw.debtor.map(|index| raw.fields[index].slot);
        let erased = match debtor {
            Some(_) => self.erased(raw, &parts)?,
            None => HashSet::new(),
        };
        let recent = self.dated(
            odata(raw).delta.iter().map(|&index| raw.fields[index].slot).collect(),
            Some(self.run.first_day),
        );
        let (converter, stamp, mut mapped) =
            (Converter::new(&raw.fields), Stamp::default(), Mapped::default());
        mapped.updates.reserve(parts.iter().map(Rows::len).sum());
        for rows in parts {
            for row in rows.iter().map(|row| converter.record(&row)) {
                if !erased.is_empty()
                    && debtor.is_some_and(|slot| erased.contains(unpad(field(&row, slot).as_str().trim())))
                {
                    mapped.dropped.push((row, None));
                } else if let Err(reason) = mapper.map(raw_type, &row, &stamp, &mut mapped.updates) {
                    mapped.dropped.push((row, Some(reason.to_string())));
                } else {
                    mapped.recent.resize(mapped.updates.len(), self.run.mode == Mode::Deep && recent(&row));
                }
            }
        }
        Ok(mapped)
    }

    /// The erased among these rows' debtors.
    fn erased(&self, raw: &RawType, parts: &[Rows]) -> Result<HashSet<String>, Halt> {
        let (store, mut erased) = (&self.host.store, HashSet::new());
        let few = store.scan(ERASED, "", None, duebridge_engine::CHUNK)?;
        if few.len() < duebridge_engine::CHUNK {
            return Ok(few.into_iter().map(|(id, _)| id).collect());
        }
        let ids = parts.iter().flat_map(Rows::iter).filter_map(|row| row.text(raw.debtor?));
        let mut ids: Vec<&str> = ids
            .map(|id| unpad(id.trim()))
            .filter(|id| (1..=255).contains(&id.len()) && !id.contains('\0'))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        store.get_many(ERASED, &ids, &mut |index, _| erased.extend([ids[index].to_owned()]))?;
        Ok(erased)
    }

    pub(super) fn load(
        &mut self,
        row_type: usize,
        raw_type: usize,
        read: Read,
        parts: Vec<Rows>,
        next: Position,
    ) -> Result<(), Halt> {
        let model = self.model.clone();
        let (raw, mut mapper, mut own) = (&model.raws[raw_type], self.mapper(&model), Commit::default());
        let mut missed = Vec::new();
        if let Some(space) = wanted::space(raw, read) {
            missed = self.answered(&space, &next, &mut own)?;
            missed.retain(|(_, wanted)| wanted.missed);
        }
        if !missed.is_empty() {
            let numbers = parts.iter().flat_map(Rows::iter).filter_map(|row| row.text(odata(raw).key[0]));
            let found: HashSet<String> = numbers.map(document_key).collect();
            missed.retain(|(key, _)| !found.contains(key));
        }
        let Mapped { mut updates, recent, dropped } = self.map(&mut mapper, raw_type, parts)?;
        self.ask_for_rereads(raw_type, &updates, &recent, &mut own)?;
        if self.state.full_read.as_ref().is_some_and(|full| full.sweep) {
            self.note_seen(raw, &updates, &mut own)?;
        }
        updates.extend(self.vanished(&mut mapper, raw_type, &missed)?);

        let hand_over = streams(&model, row_type, raw_type).then_some(row_type);
        let read = Some((raw_type, self.publisher.state().pass));
        let how = Composition {
            sequence: self.state.load,
            today: self.today,
            read,
            hand_over,
            in_order: !raw.has_own_versions(),
        };
        let mut commit = self.pool.compose(updates, &how)?;
        if hand_over.is_some() {
            // Settling a batch stores the counts, which must not yet hold this load's.
            self.publisher.make_way(&model.rows[row_type].name, &commit.work)?;
        }
        self.count_dropped(raw_type, dropped, &mut own)?;
        own.before.append(commit.before);
        commit.before = own.before;
        commit.after.append(own.after);
        self.move_to(next);
        if hand_over.is_none() {
            return self.save(commit);
        }
        let seen = self.counter(row_type, None);
        Ok(self.publisher.plan(row_type, self.checkpoint(commit)?, &seen)?)
    }

    /// Updates that empty the documents which SAP no longer has, if anything in them is still open. SAP archives
    /// the others, and they stay as they were.
    fn vanished(
        &self,
        mapper: &mut Mapper<'_>,
        raw_type: usize,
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
        for item_type in 0..self.model.items.len() {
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
        raw_type: usize,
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
