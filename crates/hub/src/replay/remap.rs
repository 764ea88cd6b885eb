//! Maps one load after the other again, and changes nothing yet.

use std::collections::{BTreeSet, HashSet};

use duebridge_formats::{Conventions, InputError};
use duebridge_model::{Item, Update, Version};

use super::deleted::Deleted;
use super::mapped::{Coverage, Covered, SortedUpdates};
use super::notes::{Note, Notes};
use super::report::Replay;
use crate::erased::ErasedKeys;
use crate::error::{Error, Result};
use crate::history::Entry;
use crate::kept::{Kept, KeptBody};
use crate::load::{Load, LoadBuilder, Reread, SeenIdocs, Taken};
use crate::set_aside;

pub(super) struct Remap<'a> {
    pub reread: &'a Reread,
    pub seen: &'a SeenIdocs,
    pub erased: &'a ErasedKeys,
    /// For the loads that came without their own.
    pub conventions: &'a Conventions,
    pub deleted: Deleted,
    pub updates: SortedUpdates,
    pub covered: Covered,
    pub notes: Notes,
    pub report: Replay,
    pub newly_partial: Vec<(u64, KeptBody)>,
    /// The IDocs that this replay is the first to take.
    pub new_idocs: BTreeSet<String>,
}

impl<'a> Remap<'a> {
    pub(super) fn load(&mut self, load: Load) -> Result<()> {
        match self.reread.kept.get(load.load_id)? {
            Some(Kept::Body(kept)) => self.body(load, kept),
            Some(Kept::Delete { item_type, key, time, .. }) => {
                let item_type =
                    self.reread.mapping.model.item(&item_type).filter(|&it| !self.erased.contains(it, &key));
                let Some(item_type) = item_type else { return Ok(()) };
                let change = Item::tombstone(Version { time, load: load.load_id, ..Version::default() });
                self.updates.add(&[Update { item_type, key: key.into(), change }])
            }
            None if load.feed.is_none() => Ok(()),
            None => self.set_aside_items(load),
        }
    }

    fn builder<'b>(&mut self, load: &Load, conventions: &'b Conventions) -> LoadBuilder<'b>
    where
        'a: 'b,
    {
        let mut duplicates = self.seen.of_load(load.load_id);
        duplicates.taken_before = std::mem::take(&mut self.new_idocs);
        LoadBuilder {
            load: Load {
                count: 0,
                set_aside: 0,
                duplicates: 0,
                filtered: 0,
                errors: Vec::new(),
                ..load.clone()
            },
            duplicates,
            mapper: self.reread.mapping.of_load(load.number(), conventions, self.erased),
            erased_spans: Vec::new(),
        }
    }

    fn finish(&mut self, builder: LoadBuilder<'_>) -> Result<Load> {
        let unrecorded = builder.duplicates.unrecorded()?;
        self.new_idocs = builder.duplicates.taken_before;
        if !unrecorded.is_empty() {
            self.new_idocs.extend(unrecorded.iter().cloned());
            self.notes.add(&Note::Seen(builder.load.load_id, unrecorded))?;
        }
        Ok(builder.load)
    }

    fn body(&mut self, old: Load, mut kept: KeptBody) -> Result<()> {
        let id = old.load_id;
        let Conventions { decimal_mark, date_order, .. } = *self.conventions;
        let conventions =
            self.reread.conventions(kept.decimal_mark.or(decimal_mark), kept.date_order.or(date_order));
        let mut body = match self.reread.body(&old, &kept, &conventions)? {
            Ok(body) => body,
            Err(reason) => {
                self.report.set_aside += old.set_aside;
                self.report.skip(id, reason);
                return Ok(());
            }
        };
        let mut set_aside_before = HashSet::new();
        if old.set_aside > 0 {
            set_aside::of_load(&self.reread.kept.records, id, |key, item| {
                set_aside_before.insert(item.fingerprint());
                self.notes.add(&Note::NoLongerSetAside(key))
            })?;
        }
        let mut builder = self.builder(&old, &conventions);
        let (mut index, mut newly_set_aside) = (0, 0);
        body.read(|parsed| {
            if kept.is_partial && parsed.is_gap() {
                return Ok(());
            }
            let was_set_aside = !set_aside_before.is_empty()
                && set_aside_before.contains(&set_aside::fingerprint(parsed.line, parsed.source));
            match builder.take(&parsed)? {
                Taken::SetAside(item) => {
                    newly_set_aside += u64::from(!was_set_aside);
                    index += 1;
                    return self.notes.add(&Note::SetAside(item.key(index - 1), item));
                }
                Taken::Updates(updates) => {
                    self.updates.add(updates)?;
                    self.updates.add(&self.deleted.tombstones(parsed.source, updates))?;
                }
                Taken::Nothing => {}
            }
            self.report.recovered += u64::from(was_set_aside);
            Ok(())
        })?;
        let mut new = self.finish(builder)?;
        self.report.loads += 1;
        self.report.raw_items += new.count;
        self.report.set_aside += new.set_aside;
        self.report.newly_set_aside += newly_set_aside;
        if newly_set_aside > 0 && !kept.is_partial {
            kept.is_partial = true;
            self.newly_partial.push((id, kept.clone()));
        }
        self.covered.0.insert(id, if kept.is_partial { Coverage::Partial } else { Coverage::Whole });
        body.describe(&mut new);
        let new = Load {
            count: old.count,
            encoding: old.encoding.clone(),
            ignored_sheets: old.ignored_sheets.clone(),
            ..new
        };
        if serde_json::to_value(&new)? == serde_json::to_value(&old)? {
            Ok(())
        } else {
            self.notes.add(&Note::Load(new))
        }
    }

    /// Of a load that has no kept text, the IDocs and JSON objects that were set aside are all there is.
    fn set_aside_items(&mut self, mut load: Load) -> Result<()> {
        self.report.skip(
            load.load_id,
            "its text was not kept, so only what it has set aside was mapped again".into(),
        );
        if load.set_aside == 0 {
            return Ok(());
        }
        let (reread, conventions) = (self.reread, self.conventions);
        let mut builder = self.builder(&load, conventions);
        let mut recovered = HashSet::new();
        set_aside::of_load(&reread.kept.records, load.load_id, |key, item| {
            let Some(mut body) = reread.lone_item(&load, &item.text, conventions)? else { return Ok(()) };
            let read = body.read(|parsed| {
                match builder.take(&parsed)? {
                    Taken::SetAside(_) => return Ok(()),
                    Taken::Updates(updates) => self.updates.add(updates)?,
                    Taken::Nothing => {}
                }
                recovered.insert((item.line, key.clone()));
                self.notes.add(&Note::NoLongerSetAside(key.clone()))
            });
            // A long text was cut off when it was set aside.
            read.or_else(
                |error| if let Error::Input(InputError::Body(_)) = error { Ok(()) } else { Err(error) },
            )
        })?;
        self.finish(builder)?;
        load.set_aside = load.set_aside.saturating_sub(recovered.len() as u64);
        load.errors.retain(|error| !recovered.iter().any(|(line, _)| *line == error.line));
        self.report.recovered += recovered.len() as u64;
        self.report.set_aside += load.set_aside;
        self.notes.add(&Note::Load(load))
    }
}
