//! Makes the elements that a feed puts into a collection.

use std::sync::Arc;

use compact_str::CompactString;

use super::load::LoadState;
use super::steps::{Mapped, for_each, holds, required_key};
use crate::expr::Env;
use crate::model::{Collect, Feed};
use crate::state::{Collection, Element};
use crate::{Record, Value, Version};

pub(super) fn collect<'e>(
    load: &mut LoadState,
    feed: &'e Feed,
    collect: &'e Collect,
    key: &CompactString,
    version: &Version,
    env: &mut Env<'e>,
) -> Mapped<Collection> {
    let mut collection = Collection { snapshot: None, elements: Vec::with_capacity(1) };
    let mut version = version.clone();
    if collect.snapshot {
        // A nested list is a snapshot by itself; flat raw items make one together.
        if collect.each.is_empty() {
            version = load.snapshots.version(feed.item, collect.slot, key, version);
        }
        collection.snapshot = Some(version.clone());
    }
    for_each(&collect.each, env, |env| {
        let version = load.next(&version);
        match element(load, collect, &version, env) {
            Ok(None) => {}
            Ok(Some(element)) => collection.elements.push(element),
            Err(reason) if collect.snapshot => {
                collection.elements.push(spoiled(collect, version, reason, env))
            }
            Err(reason) => return Err(reason),
        }
        Ok(())
    })?;
    collection.restore_order();
    Ok(collection)
}

fn element<'e>(
    load: &LoadState,
    collect: &'e Collect,
    version: &Version,
    env: &mut Env<'e>,
) -> Mapped<Option<Element>> {
    if !holds(collect.change.when.as_ref(), true, env)? {
        return Ok(None);
    }
    let key = required_key(&collect.change, env)?;
    if holds(collect.change.delete.as_ref(), false, env)? {
        return Ok(Some(Element { key, deleted: Some(version.clone()), ..Element::default() }));
    }
    let values = match collect.copy.map(|slot| env.stack[slot]) {
        Some(Value::Record(raw)) => raw.clone(),
        _ => {
            let mut values = vec![Value::Absent; element_width(collect, env)];
            collect
                .change
                .sets
                .iter()
                .for_each(|(slot, value)| values[*slot] = value.eval_charged(env).clone());
            values.into()
        }
    };
    if !collect.snapshot {
        load.readable(&Value::Record(Record::clone(&values)))?;
    }
    Ok(Some(Element { key, deleted: None, touched: Some(version.clone()), values, older: Vec::new() }))
}

/// Stands for an element without a key. Nothing can tell which rows it belongs to, so it spoils them all.
pub(super) fn spoiled<'e>(
    collect: &'e Collect,
    version: Version,
    reason: Arc<str>,
    env: &Env<'e>,
) -> Element {
    let values = vec![Value::Bad(reason); element_width(collect, env)].into();
    Element { key: "?".into(), touched: Some(version), values, ..Element::default() }
}

fn element_width<'e>(collect: &'e Collect, env: &Env<'e>) -> usize {
    match collect.copy {
        Some(slot) => env.stack[slot].parts().len(),
        None => collect.change.sets.iter().map(|(slot, _)| slot + 1).max().unwrap_or(0),
    }
}
