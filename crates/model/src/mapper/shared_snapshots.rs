//! A document's flat raw items make one snapshot together. This is what becomes of it when one of them
//! cannot be mapped, or all of them are gone.

use std::sync::Arc;

use super::collect::spoiled;
use super::feed::bind;
use super::{Mapper, Update, holds};
use crate::expr::{Buffers, Computed, Env, key};
use crate::model::{Collect, Feed};
use crate::state::{Cell, Collection};
use crate::{Item, NoLookups, RawType, RawTypeId, Record, Value, Version};

impl<'a> Mapper<'a> {
    /// Puts a bad element in place of a raw item that failed. Left out, that would be missing from its
    /// document's sums without a trace.
    pub(super) fn spoil_snapshots<'e>(
        &mut self,
        raw_type: RawTypeId,
        reason: &Arc<str>,
        env: &mut Env<'e>,
        out: &mut Vec<Update>,
    ) where
        'a: 'e,
    {
        for (feed, collect) in shared_snapshots(&self.model.raws[raw_type]) {
            env.start_over();
            bind(feed, env);
            let Ok(true) = holds(feed.change.when.as_ref(), true, env) else { continue };
            let Ok(Some(key)) = key(&feed.change.key, env) else { continue };
            let own = self.next(&self.arrival.clone());
            let snapshot = self.snapshots.version(feed.item, collect.slot, &key, own);
            let version = self.next(&snapshot);
            let mut change = Item { touched: Some(version.clone()), ..Item::default() };
            let elements = vec![spoiled(collect, version, reason.clone(), env)];
            change.set(collect.slot, Cell::Collection(Collection { snapshot: Some(snapshot), elements }));
            out.push(Update { item_type: feed.item, key, change });
        }
    }

    /// For a document that is gone from the source: empties each snapshot that it fills. `raw` needs to hold
    /// only the document's key.
    pub fn vanish(&mut self, raw_type: RawTypeId, raw: &Record, out: &mut Vec<Update>) {
        self.arrival.position += 1;
        let version = Version { part: 0, ..self.arrival.clone() };
        let (raw, computed, mut lookups) = (Value::Record(raw.clone()), Computed::default(), NoLookups);
        let mut env = Env::new(&raw, &computed, Buffers::default(), self.today, &mut lookups);
        for (feed, collect) in shared_snapshots(&self.model.raws[raw_type]) {
            env.start_over();
            bind(feed, &mut env);
            if let Ok(Some(key)) = key(&feed.change.key, &mut env) {
                let mut change = Item { touched: Some(version.clone()), ..Item::default() };
                let empty = Collection { snapshot: Some(version.clone()), elements: Vec::new() };
                change.set(collect.slot, Cell::Collection(empty));
                out.push(Update { item_type: feed.item, key, change });
            }
        }
    }
}

/// The snapshots that the raw items of one load make together.
fn shared_snapshots(raw: &RawType) -> impl Iterator<Item = (&Feed, &Collect)> {
    raw.feeds.iter().filter(|feed| feed.each.is_none()).flat_map(|feed| {
        let shared = feed.collects.iter().filter(|collect| collect.snapshot && collect.each.is_none());
        shared.map(move |collect| (feed, collect))
    })
}
