//! Takes the raw items of erased items out of one load's kept text and out of what it has set aside.

use std::collections::HashMap;

use duebridge_engine::store::WriteBatch;
use duebridge_formats::InputError;

use crate::erased::ErasedKeys;
use crate::error::{Error, Result};
use crate::history::{Entry, History};
use crate::kept::{Kept, KeptBody};
use crate::load::{Load, Ownership, Reread, SeenIdocs, TEXT_WITHHELD};
use crate::records::Keyspace;
use crate::set_aside::{self, SetAside};

pub(super) struct Texts<'a> {
    reread: &'a Reread,
    history: &'a History,
    seen: &'a SeenIdocs,
    erased: &'a ErasedKeys,
    pub raw_items: u64,
    pub set_aside: u64,
    /// The loads whose whole text had to go.
    pub dropped: Vec<u64>,
}

/// Whose each raw item is that was taken out, by its fingerprint.
type Found = HashMap<u64, Ownership>;

impl<'a> Texts<'a> {
    pub(super) fn new(
        reread: &'a Reread,
        history: &'a History,
        seen: &'a SeenIdocs,
        erased: &'a ErasedKeys,
    ) -> Self {
        Self { reread, history, seen, erased, raw_items: 0, set_aside: 0, dropped: Vec::new() }
    }

    /// The kept text changes last, since it tells whose the raw items are that were set aside.
    pub(super) fn erase(&mut self, load: &Load) -> Result<()> {
        let Some(Kept::Body(kept)) = self.reread.kept.get(load.load_id)? else {
            return self.set_aside(load, None);
        };
        self.reread.kept.drop_other_edition(load.load_id, &kept)?;
        let conventions = self.reread.conventions(kept.decimal_mark, kept.date_order);
        // Only keys are wanted here, so either reading of an ambiguous column will do.
        let settled = self.reread.conventions(
            kept.decimal_mark.or(Some(duebridge_formats::DecimalMark::Point)),
            kept.date_order.or(Some(duebridge_formats::DateOrder::DayFirst)),
        );
        let opened = match self.reread.body(load, &kept, &conventions)? {
            Ok(body) => Ok(body),
            Err(_) => self.reread.body(load, &kept, &settled)?,
        };
        let Ok(mut body) = opened else {
            return self.set_aside(load, None).and_then(|()| self.drop_whole(load, &kept));
        };
        let mut mapper = self.reread.mapping.of_load(load.number(), &conventions, self.erased);
        let (mut spans, mut found) = (Vec::new(), Found::new());
        let mut unseen = WriteBatch::default();
        body.read(|parsed| {
            let owner = mapper.map(&parsed).owner;
            if owner != Ownership::NotErased {
                spans.push(parsed.span());
                // Once the erasure is lifted, the same IDoc must be able to bring the item back.
                parsed.identity.iter().for_each(|identity| self.seen.forget(identity, &mut unseen));
                found.insert(set_aside::fingerprint(parsed.line, parsed.source), owner);
            }
            Ok(())
        })?;
        self.raw_items += spans.len() as u64;
        spans.extend(body.erased_titles(self.erased)?);
        if spans.is_empty() {
            return Ok(());
        }
        if !unseen.is_empty() {
            self.history.records.store.write(None, &unseen)?;
        }
        self.set_aside(load, Some(&found))?;
        self.reread.kept.replace(load.load_id, &kept, &mut body.text().without(&spans)?)
    }

    /// For a text that the model can no longer cut into raw items.
    fn drop_whole(&mut self, load: &Load, kept: &KeptBody) -> Result<()> {
        let Some(mut text) = self.reread.kept.text(load.load_id, kept)? else { return Ok(()) };
        if text.any_line(|line| self.erased.are_named_in(line))? {
            let mut changes = WriteBatch::default();
            self.reread.kept.forget(load.load_id, &mut changes)?;
            self.history.records.store.write(None, &changes)?;
            self.dropped.push(load.load_id);
        }
        Ok(())
    }

    /// One that is surely an erased item's goes. One that may be loses its text.
    fn set_aside(&mut self, load: &Load, found: Option<&Found>) -> Result<()> {
        if load.set_aside == 0 {
            return Ok(());
        }
        let records = &self.history.records;
        let (mut entry, mut changes) = (load.clone(), WriteBatch::default());
        set_aside::of_load(records, load.load_id, |key, item| {
            let owner = match found {
                Some(found) => found.get(&item.fingerprint()).copied().unwrap_or(Ownership::NotErased),
                None => self.owner(load, &item)?,
            };
            match owner {
                Ownership::NotErased => return Ok(()),
                Ownership::Doubtful => {
                    let item = SetAside { reason: item.reason + TEXT_WITHHELD, text: String::new(), ..item };
                    records.put(Keyspace::SetAside, &key, &item, &mut changes)?;
                }
                Ownership::Erased => {
                    changes.then(&records.keyspace(Keyspace::SetAside)).delete(&key);
                    entry.errors.retain(|error| error.line != item.line);
                    entry.set_aside = entry.set_aside.saturating_sub(1);
                    entry.erased += 1;
                }
            }
            self.set_aside += 1;
            Ok(())
        })?;
        if !changes.is_empty() {
            self.history.record(&entry, &mut changes)?;
            records.store.write(None, &changes)?;
        }
        Ok(())
    }

    /// Going by its own text alone.
    fn owner(&self, load: &Load, item: &SetAside) -> Result<Ownership> {
        let mut owner =
            if self.erased.are_named_in(&item.text) { Ownership::Doubtful } else { Ownership::NotErased };
        let conventions = self.reread.conventions(None, None);
        let Some(mut body) = self.reread.lone_item(load, &item.text, &conventions)? else { return Ok(owner) };
        let mut mapper = self.reread.mapping.of_load(load.number(), &conventions, self.erased);
        let read = body.read(|parsed| {
            owner = mapper.map(&parsed).owner;
            Ok(())
        });
        match read {
            Ok(()) | Err(Error::Input(InputError::Body(_))) => Ok(owner),
            Err(error) => Err(error),
        }
    }
}
