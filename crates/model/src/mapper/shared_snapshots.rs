//! A document's flat raw items make one snapshot together. This is what becomes of it when one of them
//! cannot be mapped, or all of them are gone.

use std::sync::Arc;

use super::collect::spoiled;
use super::feed::Update;
use super::load::LoadState;
use super::steps::{bind, holds};
use crate::expr::{Env, key};
use crate::model::{Collect, Feed};
use crate::state::{Cell, Collection};
use crate::{Item, RawType, Version};

/// Puts a bad element in place of a raw item that failed. Left out, that would be missing from its
/// document's sums without a trace.
pub(super) fn spoil_snapshots<'e>(
    load: &mut LoadState,
    raw: &'e RawType,
    reason: &Arc<str>,
    env: &mut Env<'e>,
    out: &mut Vec<Update>,
) {
    for (feed, collect) in shared_snapshots(raw) {
        env.start_over();
        bind(feed, env);
        let Ok(true) = holds(feed.change.when.as_ref(), true, env) else { continue };
        let Ok(Some(key)) = key(&feed.change.key, env) else { continue };
        let own = load.next(&load.arrival.clone());
        let snapshot = load.snapshots.version(feed.item, collect.slot, &key, own);
        let version = load.next(&snapshot);
        let mut change = Item { touched: Some(version.clone()), ..Item::default() };
        let elements = vec![spoiled(collect, version, reason.clone(), env)];
        change.set(collect.slot, Cell::Collection(Collection { snapshot: Some(snapshot), elements }));
        out.push(Update { item_type: feed.item, key, change });
    }
}

/// Empties each snapshot that the document on the stack fills.
pub(super) fn empty_snapshots<'e>(
    load: &LoadState,
    raw: &'e RawType,
    env: &mut Env<'e>,
    out: &mut Vec<Update>,
) {
    let version = Version { part: 0, ..load.arrival.clone() };
    for (feed, collect) in shared_snapshots(raw) {
        env.start_over();
        bind(feed, env);
        if let Ok(Some(key)) = key(&feed.change.key, env) {
            let mut change = Item { touched: Some(version.clone()), ..Item::default() };
            let empty = Collection { snapshot: Some(version.clone()), elements: Vec::new() };
            change.set(collect.slot, Cell::Collection(empty));
            out.push(Update { item_type: feed.item, key, change });
        }
    }
}

/// The snapshots that the raw items of one load make together.
fn shared_snapshots(raw: &RawType) -> impl Iterator<Item = (&Feed, &Collect)> {
    raw.feeds.iter().filter(|feed| feed.each.is_empty()).flat_map(|feed| {
        let shared = feed.collects.iter().filter(|collect| collect.snapshot && collect.each.is_empty());
        shared.map(move |collect| (feed, collect))
    })
}
