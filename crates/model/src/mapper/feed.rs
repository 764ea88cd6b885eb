//! Runs a raw item through its type's feeds.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;

use super::collect::collect;
use super::load::LoadState;
use super::steps::{Mapped, bind, for_each, holds, required_key};
use crate::expr::{Env, key};
use crate::model::Feed;
use crate::state::Cell;
use crate::{Item, ItemTypeId, RawType, Value, Version};

/// A change to one canonical item.
#[derive(Debug, Clone, PartialEq)]
pub struct Update {
    pub item_type: ItemTypeId,
    pub key: CompactString,
    pub change: Item,
}

/// A version that the input's envelope gives, as an IDoc's control record does.
#[derive(Debug, Clone, Default)]
pub struct Stamp {
    pub time: Option<Timestamp>,
    pub counter: CompactString,
}

/// Counters are compared as text, so they are padded with zeros to one width.
const COUNTER_WIDTH: usize = 20;

pub(super) fn map_feeds<'e>(
    load: &mut LoadState,
    raw: &'e RawType,
    stamp: &Stamp,
    env: &mut Env<'e>,
    out: &mut Vec<Update>,
) -> Mapped<()> {
    let mut version = load.arrival.clone();
    match raw.version.as_ref().map(|time| time.eval(env)) {
        Some(Value::Bad(reason)) => return Err(reason.clone()),
        Some(Value::Timestamp(time)) => version.time = time.as_microsecond(),
        _ => version.time = stamp.time.map_or(version.time, Timestamp::as_microsecond),
    }
    let counter = raw.counter.as_ref().map(|counter| key(std::slice::from_ref(counter), env)).transpose()?;
    let counter = counter.as_ref().and_then(Option::as_ref).unwrap_or(&stamp.counter);
    if !counter.is_empty() {
        version.counter = Some(Arc::new(compact_str::format_compact!("{counter:0>COUNTER_WIDTH$}")));
    }
    for feed in &raw.feeds {
        for_each(&feed.each, env, |env| {
            bind(feed, env);
            let wanted = holds(feed.change.when.as_ref(), true, env)?;
            if wanted { map_feed(load, feed, &version, env, out) } else { Ok(()) }
        })?;
    }
    Ok(())
}

#[inline(never)]
fn map_feed<'e>(
    load: &mut LoadState,
    feed: &'e Feed,
    version: &Version,
    env: &mut Env<'e>,
    out: &mut Vec<Update>,
) -> Mapped<()> {
    let key = required_key(&feed.change, env)?;
    let version = load.next(version);
    let mut change = Item::default();
    if holds(feed.change.delete.as_ref(), false, env)? {
        change.deleted = Some(version);
    } else {
        change.cells.reserve_exact(
            feed.change
                .sets
                .iter()
                .map(|set| set.0)
                .chain(feed.collects.iter().map(|collect| collect.slot))
                .max()
                .map_or(0, |slot| slot + 1),
        );
        for (slot, value) in &feed.change.sets {
            match load.readable(value.eval_charged(env))? {
                Value::Absent => {}
                value => change.set(*slot, Cell::Attribute(version.clone(), value.clone())),
            }
        }
        for rule in &feed.collects {
            let collection = collect(load, feed, rule, &key, &version, env)?;
            if collection.snapshot.is_some() || !collection.elements.is_empty() {
                let newest = collection.newest();
                if newest > change.touched.as_ref() {
                    change.touched = newest.cloned();
                }
                change.set(rule.slot, Cell::Collection(collection));
            }
        }
        if change.touched.as_ref() < Some(&version) {
            change.touched = Some(version);
        }
    }
    out.push(Update { item_type: feed.item, key, change });
    Ok(())
}
