//! Runs a raw item through its type's feeds.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;

use super::{Mapped, Mapper, Stamp, Update, holds};
use crate::expr::{Env, Expr, key};
use crate::model::{Change, Feed};
use crate::state::Cell;
use crate::{Item, RawTypeId, Value, Version};

/// Counters are compared as text, so they are padded with zeros to one width.
const COUNTER_WIDTH: usize = 20;

impl<'a> Mapper<'a> {
    pub(super) fn map_feeds<'e>(
        &mut self,
        raw_type: RawTypeId,
        stamp: &Stamp,
        env: &mut Env<'e>,
        out: &mut Vec<Update>,
    ) -> Mapped<()>
    where
        'a: 'e,
    {
        let raw = &self.model.raws[raw_type];
        let mut version = self.arrival.clone();
        match raw.version.as_ref().map(|time| time.eval(env)) {
            Some(Value::Bad(reason)) => return Err(reason.clone()),
            Some(Value::Timestamp(time)) => version.time = time.as_microsecond(),
            _ => version.time = stamp.time.map_or(version.time, Timestamp::as_microsecond),
        }
        let counter =
            raw.counter.as_ref().map(|counter| key(std::slice::from_ref(counter), env)).transpose()?;
        let counter = counter.as_ref().and_then(Option::as_ref).unwrap_or(&stamp.counter);
        if !counter.is_empty() {
            version.counter = Some(Arc::new(compact_str::format_compact!("{counter:0>COUNTER_WIDTH$}")));
        }
        for feed in &raw.feeds {
            for_each(feed.each.as_ref(), env, |env| {
                bind(feed, env);
                let wanted = holds(feed.change.when.as_ref(), true, env)?;
                if wanted { self.map_feed(feed, &version, env, out) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    #[inline(never)]
    fn map_feed<'e>(
        &mut self,
        feed: &'e Feed,
        version: &Version,
        env: &mut Env<'e>,
        out: &mut Vec<Update>,
    ) -> Mapped<()> {
        let key = required_key(&feed.change, env)?;
        let version = self.next(version);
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
                match self.readable(value.eval_whole(env))? {
                    Value::Absent => {}
                    value => change.set(*slot, Cell::Attribute(version.clone(), value.clone())),
                }
            }
            for collect in &feed.collects {
                let collection = self.collect(feed, collect, &key, &version, env)?;
                if collection.snapshot.is_some() || !collection.elements.is_empty() {
                    let newest = collection.newest();
                    if newest > change.touched.as_ref() {
                        change.touched = newest.cloned();
                    }
                    change.set(collect.slot, Cell::Collection(collection));
                }
            }
            if change.touched.as_ref() < Some(&version) {
                change.touched = Some(version);
            }
        }
        out.push(Update { item_type: feed.item, key, change });
        Ok(())
    }
}

/// Puts the feed's `let`s on the stack.
#[inline(always)]
pub(super) fn bind<'e>(feed: &'e Feed, env: &mut Env<'e>) {
    for binding in &feed.lets {
        let value = binding.eval(env);
        env.stack.push(value);
    }
}

/// Calls `body` with each element of `list` on the stack, or just once if there is no list.
#[inline(always)]
pub(super) fn for_each<'e>(
    list: Option<&'e Expr>,
    env: &mut Env<'e>,
    mut body: impl FnMut(&mut Env<'e>) -> Mapped<()>,
) -> Mapped<()> {
    let depth = env.stack.len();
    match list.map(|list| list.eval(env)) {
        None => body(env)?,
        Some(Value::Bad(reason)) => return Err(reason.clone()),
        Some(list) => {
            for element in list.parts() {
                env.stack.truncate(depth);
                env.stack.push(element);
                body(env)?;
            }
        }
    }
    env.stack.truncate(depth);
    Ok(())
}

#[inline(always)]
pub(super) fn required_key<'e>(change: &'e Change, env: &mut Env<'e>) -> Mapped<CompactString> {
    key(&change.key, env)?.ok_or_else(|| format!("the key {} is empty", change.key_text).into())
}
