//! Takes back what a raw row gave to other items, once the row has changed or is gone. When a lock is lifted, for
//! example, its row leaves the source, and its element must leave the account.

use compact_str::CompactString;
use jiff::civil::Date;

use super::feed::Update;
use super::steps::{bind, for_each, holds, required_key};
use crate::expr::{Buffers, Computed, Env};
use crate::model::Feed;
use crate::state::{Cell, Collection, Element};
use crate::{Item, Model, NoLookups, RawType, Record, Value, Version};

/// Appends the updates that follow when the item that holds `raw`'s rows, in `slot`, changes from `old` to `new`.
/// Their version is below all that the change's own load sets, so what a row still gives stays.
pub fn retract(
    model: &Model,
    raw: &RawType,
    slot: usize,
    [old, new]: [&Item; 2],
    today: Date,
    out: &mut Vec<Update>,
) {
    let Some(newest) = new.newest() else { return };
    let version = Version { position: 0, part: 0, ..newest.clone() };
    for feed in raw.feeds.iter().filter(|feed| feed.retract) {
        let mut before = Vec::new();
        old.elements(slot).for_each(|row| taken_back(feed, row, &version, today, &mut before));
        if before.is_empty() {
            continue;
        }
        let mut now = Vec::new();
        new.elements(slot).for_each(|row| taken_back(feed, row, &version, today, &mut now));
        let mut still_fed: Vec<CompactString> = now.into_iter().map(|update| update.key).collect();
        still_fed.sort_unstable();
        let owns_item = !feed.change.sets.is_empty() && setters(model, feed) == 1;
        for mut update in before {
            match still_fed.binary_search(&update.key) {
                Ok(_) => {}
                Err(_) if owns_item => update.change = Item::tombstone(version.clone()),
                Err(_) => {
                    for (slot, _) in &feed.change.sets {
                        update.change.set(*slot, Cell::Attribute(version.clone(), Value::Null));
                    }
                }
            }
            out.push(update);
        }
    }
}

/// How many feeds set attributes of this feed's item type.
fn setters(model: &Model, feed: &Feed) -> usize {
    let feeds = model.raws.iter().flat_map(|raw| &raw.feeds);
    feeds.filter(|other| other.item == feed.item && !other.change.sets.is_empty()).count()
}

/// For each item that the row feeds, an update that deletes the row's elements.
fn taken_back(feed: &Feed, row: &Record, version: &Version, today: Date, out: &mut Vec<Update>) {
    let (row, computed, mut lookups) = (Value::Record(row.clone()), Computed::default(), NoLookups);
    let mut env = Env::new(&row, &computed, Buffers::default(), today, &mut lookups);
    // A row that cannot be mapped has given nothing.
    let _ = for_each(feed.each.as_ref(), &mut env, |env| {
        bind(feed, env);
        if !holds(feed.change.when.as_ref(), true, env)? {
            return Ok(());
        }
        let key = required_key(&feed.change, env)?;
        let mut change = Item { touched: Some(version.clone()), ..Item::default() };
        for collect in &feed.collects {
            let mut collection = Collection::default();
            for_each(collect.each.as_ref(), env, |env| {
                if holds(collect.change.when.as_ref(), true, env)? {
                    let key = required_key(&collect.change, env)?;
                    collection.elements.push(Element {
                        key,
                        deleted: Some(version.clone()),
                        ..Element::default()
                    });
                }
                Ok(())
            })?;
            collection.restore_order();
            if !collection.elements.is_empty() {
                change.set(collect.slot, Cell::Collection(collection));
            }
        }
        out.push(Update { item_type: feed.item, key, change });
        Ok(())
    });
}
