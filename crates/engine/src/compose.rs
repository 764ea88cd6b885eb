//! Merges updates into stored items, and marks what must be published.

use crate::store::Group;
use compact_str::CompactString;
use duebridge_model::codec::put_number;
use duebridge_model::{Item, ItemTypeId, RawTypeId, Renderer, RowTypeId, Update};
use jiff::civil::Date;

use crate::spaces::{self, Spaces};
use crate::walk::Walk;
use crate::{Commit, Error, Pool};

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
    pub read: Option<(RawTypeId, u64)>,
    /// A row type that the pool's only publisher plans at once, from the [`Work`] that it is handed.
    pub hand_over: Option<RowTypeId>,
    /// No update older than these will ever come, so an item that says the same needs no newer versions.
    pub in_order: bool,
}

/// One composition, which may be given its updates in several parts.
pub struct Composer<'a> {
    pool: &'a Pool,
    how: &'a Composition,
    /// About how many updates there are in all.
    expected: usize,
    renderer: Renderer<'a>,
    types: Vec<OfType>,
}

/// What is to be written for the items of one type.
struct OfType {
    item_type: ItemTypeId,
    stored: Walk,
    items: Group,
    listeners: Vec<Listener>,
    /// A group of marks for each target, of any pool, whose rows look up items of this type.
    watchers: Vec<Group>,
}

/// One row type of one target, which hears of changes to an item type.
struct Listener {
    row_type: RowTypeId,
    read: bool,
    marks: Group,
    /// The marks of items that were handed over, which go once those are planned.
    cleared: Group,
}

/// Sorts updates by item, and merges those of one item.
pub fn group(updates: &mut Vec<Update>) {
    let order = |a: &Update, b: &Update| (a.item_type, &a.key).cmp(&(b.item_type, &b.key));
    if updates.is_sorted_by(|a, b| order(a, b).is_lt()) {
        return;
    }
    if !updates.is_sorted_by(|a, b| order(a, b).is_le()) {
        updates.sort_by_cached_key(|update| (update.item_type, update.key.clone()));
    }
    updates.dedup_by(|later, earlier| {
        let same = order(later, earlier).is_eq();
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
        let (mut composer, mut work) = (self.composer(how, updates.len()), Vec::new());
        composer.add(&mut updates, &mut work)?;
        Ok(Commit { work, ..composer.finish() })
    }

    /// For about `expected` updates.
    pub fn composer<'a>(&'a self, how: &'a Composition, expected: usize) -> Composer<'a> {
        let renderer = Renderer::new(self.model(), how.today);
        Composer { pool: self, how, expected, renderer, types: Vec::new() }
    }
}

impl Composer<'_> {
    /// Takes updates that are [grouped](group), with keys above all that it was given for their types.
    pub fn add(&mut self, updates: &mut Vec<Update>, work: &mut Vec<Work>) -> Result<(), Error> {
        for updates in updates.chunk_by_mut(|a, b| a.item_type == b.item_type) {
            let item_type = updates[0].item_type;
            let place = self.types.binary_search_by_key(&item_type, |of| of.item_type);
            if let Err(place) = place {
                self.types.insert(place, OfType::new(self.pool, item_type, self.how));
            }
            self.add_of_type(place.unwrap_or_else(|place| place), updates, work)?;
        }
        updates.clear();
        Ok(())
    }

    fn add_of_type(
        &mut self,
        place: usize,
        updates: &mut [Update],
        work: &mut Vec<Work>,
    ) -> Result<(), Error> {
        let (pool, how, model) = (self.pool, self.how, self.pool.model());
        let OfType { item_type, stored, items, listeners, watchers } = &mut self.types[place];
        items.anticipate(self.expected);
        let keys: Vec<&str> = updates.iter().map(|update| update.key.as_str()).collect();
        let (stored, atomic) =
            (stored.read(&pool.engine, &keys, Item::decode)?, pool.engine.store().is_atomic());
        for (Update { key, change, .. }, old) in updates.iter_mut().zip(&stored) {
            let mut item = std::mem::take(change);
            if old.newest().is_some() {
                let change = std::mem::replace(&mut item, old.clone());
                item.merge(change);
            }
            let changed = !item.same_values(old);
            if changed || (!how.in_order && item != *old) {
                items.put_with(key, |out| item.encode(out));
            }
            for marks in watchers.iter_mut().filter(|_| changed) {
                let subject = spaces::looked_up(&pool.name, &model.items[*item_type].name, key);
                marks.put(&spaces::mark(&subject, how.sequence), &[]);
            }
            let mut handed_over = None;
            for listener in listeners.iter_mut().filter(|listener| changed || listener.read) {
                let row_type = listener.row_type;
                if Some(row_type) == how.hand_over {
                    handed_over = handed_over.or(Some(listener.read));
                    if !atomic {
                        let mark = listener.mark(key, how);
                        listener.cleared.delete(&mark);
                    }
                    continue;
                }
                // A part that was left at the target with its whole has no source in either state, and must be
                // looked at again when the whole is back.
                let may_be_back = changed && old.is_live() && model.rows[row_type].whole().is_some();
                if may_be_back || [&item, old].iter().any(|item| self.renderer.concerns(row_type, key, item))
                {
                    listener.mark(key, how);
                }
            }
            if let Some(read) = handed_over {
                work.push(Work { key: std::mem::take(key), item, read });
            }
        }
        Ok(())
    }

    /// What is to be written. Nothing is yet.
    pub fn finish(self) -> Commit {
        let (mut commit, mut items) = (Commit::default(), Vec::new());
        for of_type in self.types {
            for Listener { marks, cleared, .. } in of_type.listeners {
                commit.before.push(marks);
                commit.after.push(cleared);
            }
            of_type.watchers.into_iter().for_each(|marks| commit.before.push(marks));
            items.push(of_type.items);
        }
        // An item is marked before it changes, so that a crash between the two loses nothing.
        items.into_iter().for_each(|items| commit.before.push(items));
        commit
    }
}

impl OfType {
    fn new(pool: &Pool, item_type: ItemTypeId, how: &Composition) -> Self {
        let (rows, mut listeners, mut watchers) = (&pool.model().rows, Vec::new(), Vec::new());
        for route in pool.engine.routes.iter() {
            let spaces = Spaces::new(&route.pool, &route.target);
            for &row_type in
                route.rows.iter().filter(|&&row| route.pool == pool.name && rows[row].item == item_type)
            {
                let marks = Group::new(&spaces.pending(&rows[row_type].name));
                let read = how.read.is_some_and(|(raw, _)| Some(raw) == rows[row_type].source);
                listeners.push(Listener { row_type, read, cleared: marks.clone(), marks });
            }
            let mut lookups = route.rows.iter().flat_map(|&row_type| &rows[row_type].lookups);
            if lookups
                .any(|(of, item)| *item == item_type && *of.as_ref().unwrap_or(&route.pool) == pool.name)
            {
                watchers.push(Group::new(&spaces.changed()));
            }
        }
        let space = pool.space(item_type);
        Self { item_type, items: Group::new(&space), stored: Walk::new(space), listeners, watchers }
    }
}

impl Listener {
    /// Marks an item as pending, and gives the mark's key.
    fn mark(&mut self, key: &str, how: &Composition) -> String {
        let (mark, pass) = (spaces::mark(key, how.sequence), how.read.filter(|_| self.read));
        self.marks.put_with(&mark, |out| put_number(pass.map_or(0, |(_, pass)| pass), out));
        mark
    }
}
