//! Turns one unit's rows into updates, a slice at a time.
//!
//! A slice is composed and planned while it is still in the processor's cache, which a whole page is not.

use std::collections::HashSet;

use compact_str::CompactString;
use duebridge_engine::{CHUNK, group};
use duebridge_model::{
    ItemTypeId, Mapper, Model, RawType, RawTypeId, Record, Stamp, Unreadable, Update, Value, field, unpad,
};
use duebridge_source_odata::Rows;

use super::convert::Converter;
use super::load::ERASED;
use super::query::odata;
use crate::error::Halt;
use crate::session::Session;
use crate::state::Mode;

/// How a unit is cut.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The item type that comes in slices. The others come with the last.
    pub item_type: Option<ItemTypeId>,
    pub rows: usize,
}

type Dated = dyn Fn(&[Value]) -> bool;

pub(super) struct Slices<'a> {
    pub mapper: Mapper<'a>,
    /// Rows that gave no update, each with why it was set aside, or `None` if its debtor is erased.
    pub dropped: Vec<(Record, Option<String>)>,
    /// In a deep reconciliation, the items that a row dated in the delta feeds.
    pub recent: HashSet<(ItemTypeId, CompactString)>,
    /// The slices ended early, since the rows did not come in the order of their items' keys.
    pub out_of_order: bool,
    raw_type: RawTypeId,
    converter: Converter<'a>,
    rows: std::iter::Flatten<std::slice::Iter<'a, Rows>>,
    cut: Cut,
    debtor_slot: Option<usize>,
    erased: HashSet<String>,
    is_recent: Option<Box<Dated>>,
    /// The last item so far, since its rows may go on in the next slice.
    held: Option<Update>,
    other_types: Vec<Update>,
    /// The highest key that was given out.
    given: CompactString,
    ended: bool,
}

impl Session<'_> {
    /// Calls `attempt` with slices of `item_type`. If it gives `false`, it is called again with the whole unit as
    /// one slice, which always succeeds.
    pub(super) fn sliced(
        &mut self,
        item_type: Option<ItemTypeId>,
        mut attempt: impl FnMut(&mut Self, Cut) -> Result<bool, Halt>,
    ) -> Result<(), Halt> {
        if item_type.is_none() || !attempt(self, Cut { item_type, rows: self.host.slice.max(1) })? {
            attempt(self, Cut { item_type: None, rows: usize::MAX })?;
        }
        Ok(())
    }

    pub(super) fn slices<'a>(
        &self,
        model: &'a Model,
        raw_type: RawTypeId,
        parts: &'a [Rows],
        cut: Cut,
    ) -> Result<Slices<'a>, Halt> {
        let (raw, arrival) = (&model.raws[raw_type], self.state.arrival.as_microsecond());
        let delta = odata(raw).delta.iter().map(|&index| raw.fields[index].slot).collect();
        let is_recent: Box<Dated> = Box::new(self.dated(delta, Some(self.run.first_day)));
        let erased = self.erased(raw, parts)?;
        Ok(Slices {
            mapper: Mapper::new(model, self.state.load, arrival, self.today, Unreadable::Store),
            dropped: Vec::new(),
            recent: HashSet::new(),
            out_of_order: false,
            raw_type,
            converter: Converter::new(&raw.fields),
            rows: parts.iter().flatten(),
            cut,
            debtor_slot: raw.debtor.filter(|_| !erased.is_empty()).map(|index| raw.fields[index].slot),
            erased,
            is_recent: Some(is_recent).filter(|_| self.run.mode == Mode::Deep),
            held: None,
            other_types: Vec::new(),
            given: CompactString::default(),
            ended: false,
        })
    }

    /// The erased among these rows' debtors.
    fn erased(&self, raw: &RawType, parts: &[Rows]) -> Result<HashSet<String>, Halt> {
        let (store, mut erased) = (&self.host.store, HashSet::new());
        let Some(debtor) = raw.debtor else { return Ok(erased) };
        let few = store.scan(ERASED, "", None, CHUNK)?;
        if few.len() < CHUNK {
            return Ok(few.into_iter().map(|(id, _)| id).collect());
        }
        let ids = parts.iter().flatten().filter_map(|row| row.text(debtor));
        let mut ids: Vec<&str> = ids
            .map(|id| unpad(id.trim()))
            .filter(|id| (1..=255).contains(&id.len()) && !id.contains('\0'))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        store.get_many(ERASED, &ids, &mut |index, _| erased.extend([ids[index].to_owned()]))?;
        Ok(erased)
    }
}

impl Slices<'_> {
    /// Fills `updates` with the next slice, [grouped](group), and says whether there was one. No item is in two
    /// slices, and the keys of the sliced type rise from each to the next.
    pub(super) fn next(&mut self, updates: &mut Vec<Update>) -> bool {
        updates.clear();
        if self.ended {
            return false;
        }
        updates.extend(self.held.take());
        self.ended = self.map_rows(updates) < self.cut.rows;
        if let Some(item_type) = self.cut.item_type {
            self.other_types.extend(updates.extract_if(.., |update| update.item_type != item_type));
            group(updates);
            if updates.first().is_some_and(|first| first.key <= self.given) {
                (self.ended, self.out_of_order) = (true, true);
                return false;
            }
        }
        if self.ended {
            updates.append(&mut self.other_types);
            group(updates);
        } else {
            self.held = updates.pop();
            updates.last().into_iter().for_each(|last| self.given.clone_from(&last.key));
        }
        true
    }

    /// Says how many rows it took.
    fn map_rows(&mut self, updates: &mut Vec<Update>) -> usize {
        let (stamp, mut taken) = (Stamp::default(), 0);
        for row in self.rows.by_ref().take(self.cut.rows) {
            let (record, before) = (self.converter.record(&row), updates.len());
            let is_erased = |slot| self.erased.contains(unpad(field(&record, slot).as_str().trim()));
            if self.debtor_slot.is_some_and(is_erased) {
                self.dropped.push((record, None));
            } else if let Err(reason) = self.mapper.map(self.raw_type, &record, &stamp, updates) {
                self.dropped.push((record, Some(reason.to_string())));
            } else if self.is_recent.as_ref().is_some_and(|is_recent| is_recent(&record)) {
                self.recent
                    .extend(updates[before..].iter().map(|update| (update.item_type, update.key.clone())));
            }
            taken += 1;
        }
        taken
    }
}
