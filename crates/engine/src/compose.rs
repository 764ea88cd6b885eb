//! Merges updates into stored items, and marks what must be published.

use compact_str::CompactString;
use duebridge_model::codec::put_number;
use duebridge_model::{Item, Renderer, Update};
use duebridge_ports::{Changes, Group};
use jiff::civil::Date;

use crate::spaces::{self, Spaces};
use crate::{Commit, Error, Pool};

/// After this many items, their size is known well enough to make room for the rest at once.
const SAMPLE: usize = 64;

/// An item whose rows are to be published.
#[derive(Debug)]
pub struct Work {
    pub key: CompactString,
    pub item: Item,
    /// Its rows' own source was read in this pass.
    pub read: bool,
}

/// How updates are composed.
#[derive(Debug, Clone, Default)]
pub struct Composition {
    /// Above that of every composition written before. The last load's sequence serves.
    pub sequence: u64,
    pub today: Date,
    /// The raw type that was read, and the publisher's pass that is to count it as received.
    pub read: Option<(usize, u64)>,
    /// A row type that the pool's only publisher plans at once, from the [`Commit`]'s work.
    pub hand_over: Option<usize>,
    /// No update older than these will ever come, so an item that says the same needs no newer versions.
    pub in_order: bool,
}

/// One row type of one target, which hears of changes to an item type.
struct Listener {
    row_type: usize,
    read: bool,
    marks: Group,
}

/// Sorts updates by item, and merges those of one item.
pub fn group(updates: &mut Vec<Update>) {
    let same_item = |a: &Update, b: &Update| (a.item_type, &a.key).cmp(&(b.item_type, &b.key));
    if !updates.is_sorted_by(|a, b| same_item(a, b).is_le()) {
        updates.sort_by_cached_key(|update| (update.item_type, update.key.clone()));
    }
    updates.dedup_by(|later, earlier| {
        let same = same_item(later, earlier).is_eq();
        if same {
            earlier.change.merge(std::mem::take(&mut later.change));
        }
        same
    });
}

impl Pool {
    /// Nothing is written: the caller writes the result's `before`, together with its own records.
    pub fn compose(&self, mut updates: Vec<Update>, how: &Composition) -> Result<Commit, Error> {
        group(&mut updates);
        let (mut commit, mut items) = (Commit::default(), Changes::default());
        for updates in updates.chunk_by_mut(|a, b| a.item_type == b.item_type) {
            items.push(self.compose_type(updates, how, &mut commit)?);
        }
        // An item is marked before it changes, so that a crash between the two loses nothing.
        commit.before.append(items);
        Ok(commit)
    }

    fn compose_type(
        &self,
        updates: &mut [Update],
        how: &Composition,
        commit: &mut Commit,
    ) -> Result<Group, Error> {
        let (model, item_type) = (self.model(), updates[0].item_type);
        let stored =
            self.items(item_type, &updates.iter().map(|update| update.key.as_str()).collect::<Vec<_>>())?;
        let (mut listeners, mut watchers) = (self.listeners(item_type, how), self.watchers(item_type));
        let mut renderer = Renderer::new(model, how.today);
        let mut items = Group::new(&self.space(item_type));
        let mut cleared =
            listeners.iter().find(|l| Some(l.row_type) == how.hand_over).map(|l| Group::new(l.marks.space()));
        let count = updates.len();
        let atomic = self.engine.store().is_atomic();
        commit.work.reserve(if cleared.is_some() { updates.len() } else { 0 });
        for (Update { key, change, .. }, old) in updates.iter_mut().zip(stored) {
            let mut item = old.clone();
            item.merge(std::mem::take(change));
            let changed = !item.same_values(&old);
            if changed || (!how.in_order && item != old) {
                items.put_with(key, |out| item.encode(out));
                if items.len() == SAMPLE {
                    items.expect(count);
                }
            }
            for marks in watchers.iter_mut().filter(|_| changed) {
                marks.put(
                    &spaces::mark(
                        &spaces::looked_up(&self.name, &model.items[item_type].name, key),
                        how.sequence,
                    ),
                    &[],
                );
            }
            let mut handed_over = None;
            for Listener { row_type, read, marks } in listeners.iter_mut().filter(|l| changed || l.read) {
                let direct = Some(*row_type) == how.hand_over;
                // A part that was left at the target with its whole has no source in either state, and must be
                // looked at again when the whole is back.
                let may_be_back = changed && old.is_live() && model.rows[*row_type].whole().is_some();
                if !direct
                    && !may_be_back
                    && ![&item, &old].iter().any(|item| renderer.concerns(*row_type, key, item))
                {
                    continue;
                }
                if !(direct && atomic) {
                    let mark = spaces::mark(key, how.sequence);
                    marks.put_with(&mark, |out| {
                        put_number(how.read.filter(|_| *read).map_or(0, |read| read.1), out)
                    });
                    cleared.iter_mut().filter(|_| direct).for_each(|cleared| cleared.delete(&mark));
                }
                handed_over = handed_over.or(direct.then_some(*read));
            }
            if let Some(read) = handed_over {
                commit.work.push(Work { key: key.clone(), item, read });
            }
        }
        listeners
            .into_iter()
            .map(|listener| listener.marks)
            .chain(watchers)
            .for_each(|marks| commit.before.push(marks));
        cleared.into_iter().for_each(|cleared| commit.after.push(cleared));
        Ok(items)
    }

    fn listeners(&self, item_type: usize, how: &Composition) -> Vec<Listener> {
        let mut listeners = Vec::new();
        for route in self.engine.routes.iter().filter(|route| route.pool == self.name) {
            for (row_type, row) in route.rows.iter().map(|&row_type| (row_type, &self.model().rows[row_type]))
            {
                if row.item == item_type {
                    let marks = Group::new(&Spaces::new(&route.pool, &route.target).pending(&row.name));
                    listeners.push(Listener {
                        row_type,
                        read: how.read.is_some_and(|(raw, _)| Some(raw) == row.source),
                        marks,
                    });
                }
            }
        }
        listeners
    }

    /// A group of marks for each target, of any pool, whose rows look up items of this type.
    fn watchers(&self, item_type: usize) -> Vec<Group> {
        let watching = self.engine.routes.iter().filter(|route| {
            let mut lookups = route.rows.iter().flat_map(|&row_type| &self.model().rows[row_type].lookups);
            lookups
                .any(|(pool, item)| *item == item_type && *pool.as_ref().unwrap_or(&route.pool) == self.name)
        });
        watching.map(|route| Group::new(&Spaces::new(&route.pool, &route.target).changed())).collect()
    }
}
