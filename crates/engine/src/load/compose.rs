//! Merges updates into stored items, and flags what must be published.

use std::num::NonZero;

use duebridge_model::codec::put_number;
use duebridge_model::{Item, ItemTypeId, RawTypeId, Renderer, RowTypeId, Update, retract};
use jiff::civil::Date;

use crate::keyspaces::{self, Keyspaces, MISSED, PIPELINES};
use crate::lookups::Subject;
use crate::publish::Work;
use crate::state::Commit;
use crate::store::{Group, WriteBatch};
use crate::walk::Walk;
use crate::{CHUNK, Error, PipelineState, Pool};

/// So many mapped updates are decoded and merged at a time, which keeps them in the processor's cache.
const SLICE: usize = 1000;

/// How updates are composed.
#[derive(Debug, Clone, Default)]
pub(super) struct Composition {
    /// Above that of every composition written before. The last load's sequence serves.
    pub sequence: u64,
    pub today: Date,
    /// The raw type that was read, and the pass that is to count it as received.
    pub read: Option<(RawTypeId, u64)>,
    /// A row type that is published at once, from the [`Work`] that is handed over.
    pub hand_over: Option<RowTypeId>,
    /// What is still to be read may block that row type's rows. A new item has none at the target, so nothing is
    /// gained by rendering it now and again later, and it is only flagged.
    pub defers_new_items: bool,
    /// No update older than these will ever come, so an item that says the same needs no newer versions.
    pub in_order: bool,
    pub effect: Effect,
}

/// What an update does to the stored item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    Merge,
    /// It takes the item's place. An empty one removes the item without a tombstone.
    Replace,
}

/// One composition, which may be given its updates in several parts.
pub(super) struct Composer<'a> {
    pool: &'a Pool,
    how: &'a Composition,
    /// About how many updates there are in all.
    expected: usize,
    renderer: Renderer<'a>,
    types: Vec<OfType>,
    /// The item type and slot that hold the raw items, if they take back from other items what they no longer give.
    home: Option<(ItemTypeId, usize)>,
    retractions: Vec<Update>,
    /// How many raw items went into new items that were only flagged.
    pub deferred: u64,
    /// The looked-up items that have changed.
    pub changed: Vec<Subject>,
}

/// What is to be written for the items of one type.
struct OfType {
    item_type: ItemTypeId,
    stored: Walk,
    items: Group,
    /// The items as they are once the retractions alone are merged.
    retracted: Group,
    listeners: Vec<Listener>,
    /// The dirty flags for each target, of any pool, whose rows look up items of this type.
    watchers: Vec<Group>,
}

/// One row type of one target, which hears of changes to an item type.
struct Listener {
    row_type: RowTypeId,
    read: bool,
    flags: Group,
    /// The dirty flags of items that were handed over, which go once those are published.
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

/// Merges updates that are one for each item. They have no item in common, so each processor takes a run of them.
pub(crate) fn compose_in_parallel(
    pool: &Pool,
    sequence: u64,
    today: Date,
    effect: Effect,
    count: usize,
    update: &(dyn Fn(usize) -> Result<Update, Error> + Sync),
) -> Result<WriteBatch, Error> {
    let how = Composition { sequence, today, effect, ..Composition::default() };
    let compose = |run: std::ops::Range<usize>| {
        let mut composer = Composer::new(pool, &how, run.len());
        for start in run.clone().step_by(SLICE) {
            let mut updates = (start..run.end.min(start + SLICE)).map(update).collect::<Result<_, _>>()?;
            composer.add(&mut updates, true, &mut Vec::new())?;
        }
        Ok(composer.finish().before)
    };
    if count <= SLICE {
        return compose(0..count);
    }
    let length =
        count.div_ceil(std::thread::available_parallelism().map_or(1, NonZero::get).min(8)).max(SLICE);
    std::thread::scope(|scope| {
        let runs = (0..count).step_by(length).map(|start| start..count.min(start + length));
        let running: Vec<_> = runs.map(|run| scope.spawn(|| compose(run))).collect();
        running.into_iter().try_fold(WriteBatch::default(), |mut all, thread| {
            all.append(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            Ok(all)
        })
    })
}

/// A composition flags changed items only for the routes that its engine has. A target that was published to with
/// other objects, or is no longer configured, gets a note that it must look at every item when it is back.
pub(crate) fn missed_flags(pool: &Pool) -> Result<WriteBatch, Error> {
    let mut writes = WriteBatch::default();
    let missed = writes.then(MISSED);
    let mut lookups = pool.model().rows.iter().flat_map(|row| &row.lookups);
    let is_looked_up = lookups.any(|(of, _)| of.as_ref() == Some(&pool.name));
    let prefix = if is_looked_up { String::new() } else { format!("{}/", pool.name) };
    for (name, bytes) in pool.store().scan(PIPELINES, &prefix, None, CHUNK)? {
        let state: PipelineState = serde_json::from_slice(&bytes)?;
        let (of_pool, target) = name.split_once('/').ok_or_else(Error::damaged)?;
        if pool.engine.pool(of_pool).ledgers(target).objects() != state.objects {
            missed.put(&name, &[]);
        }
    }
    Ok(writes)
}

impl<'a> Composer<'a> {
    /// For about `expected` updates.
    pub(super) fn new(pool: &'a Pool, how: &'a Composition, expected: usize) -> Self {
        let model = pool.model();
        let home = how.read.and_then(|(raw, _)| model.raws[raw].retracts_from());
        let renderer = Renderer::new(model, how.today);
        Self {
            pool,
            how,
            expected,
            renderer,
            types: Vec::new(),
            home,
            retractions: Vec::new(),
            deferred: 0,
            changed: Vec::new(),
        }
    }

    /// Takes updates that are [grouped](group), with keys above all that it was given for their types. If raw items
    /// retract, only the last part may have updates of other items than their own.
    pub(super) fn add(
        &mut self,
        updates: &mut Vec<Update>,
        is_last: bool,
        work: &mut Vec<Work>,
    ) -> Result<(), Error> {
        if let Some((home, _)) = self.home.filter(|_| is_last) {
            let mut others: Vec<Update> = updates.extract_if(.., |update| update.item_type != home).collect();
            self.add_by_type(updates, work)?;
            group(&mut self.retractions);
            others.extend(self.retractions.iter().cloned());
            group(&mut others);
            *updates = others;
        }
        self.add_by_type(updates, work)
    }

    fn add_by_type(&mut self, updates: &mut Vec<Update>, work: &mut Vec<Work>) -> Result<(), Error> {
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
        let OfType { item_type, stored, items, retracted, listeners, watchers } = &mut self.types[place];
        items.anticipate(self.expected);
        let keys: Vec<&str> = updates.iter().map(|update| update.key.as_str()).collect();
        let (stored, atomic) =
            (stored.read(&pool.engine, &keys, Item::decode)?, pool.engine.store().is_atomic());
        for (Update { key, change, .. }, old) in updates.iter_mut().zip(&stored) {
            let mut item = std::mem::take(change);
            if old.newest().is_some() && how.effect == Effect::Merge {
                let change = std::mem::replace(&mut item, old.clone());
                item.merge(change);
            }
            let changed = !item.same_values(old);
            let home = self.home.filter(|(home, _)| home == item_type);
            let is_emptied = home.is_some_and(|(_, slot)| item.elements(slot).next().is_none());
            if model.items[*item_type].is_mirror && is_emptied || item.newest().is_none() {
                items.delete(key);
            } else if changed || (!how.in_order && item != *old) {
                items.put_with(key, |out| item.encode(out));
            }
            match (home, how.read) {
                (Some((_, slot)), Some((raw, _))) if changed && old.is_live() => {
                    retract(model, &model.raws[raw], slot, [old, &item], how.today, &mut self.retractions);
                }
                (None, _) if changed && !atomic => {
                    let place = self
                        .retractions
                        .binary_search_by(|it| (it.item_type, &it.key).cmp(&(*item_type, key)));
                    if let Ok(place) = place {
                        let mut item = old.clone();
                        item.merge(self.retractions[place].change.clone());
                        retracted.put_with(key, |out| item.encode(out));
                    }
                }
                _ => {}
            }
            for flags in watchers.iter_mut().filter(|_| changed) {
                let subject = keyspaces::looked_up(&pool.name, &model.items[*item_type].name, key);
                flags.put(&keyspaces::dirty_flag(&subject, how.sequence), &[]);
                self.changed.push(Subject::of(&subject));
            }
            let mut handed_over = None;
            for listener in listeners.iter_mut().filter(|listener| changed || listener.read) {
                let row_type = listener.row_type;
                if Some(row_type) == how.hand_over && how.defers_new_items && old.newest().is_none() {
                    self.deferred +=
                        model.rows[row_type].each.map_or(1, |slot| item.elements(slot).count()) as u64;
                    listener.flag(key, how);
                    continue;
                }
                if Some(row_type) == how.hand_over {
                    handed_over = handed_over.or(Some(listener.read));
                    if !atomic {
                        let flag = listener.flag(key, how);
                        listener.cleared.delete(&flag);
                    }
                    continue;
                }
                // When SAP archives a paid item, its payments stay at the target. If the item comes back, they must be
                // compared again, although neither the old nor the new item need have a source for them.
                let may_be_back = changed && old.is_live() && model.rows[row_type].whole().is_some();
                if may_be_back || [&item, old].iter().any(|item| self.renderer.concerns(row_type, key, item))
                {
                    listener.flag(key, how);
                }
            }
            if let Some(read) = handed_over {
                work.push(Work { key: std::mem::take(key), item, read, overwritten: false });
            }
        }
        Ok(())
    }

    /// What is to be written. Nothing is yet.
    pub(super) fn finish(self) -> Commit {
        let (mut commit, mut items) = (Commit::default(), Vec::new());
        for of_type in self.types {
            for Listener { flags, cleared, .. } in of_type.listeners {
                commit.before.push(flags);
                commit.after.push(cleared);
            }
            of_type.watchers.into_iter().for_each(|flags| commit.before.push(flags));
            let is_home = self.home.is_some_and(|(home, _)| home == of_type.item_type);
            items.extend([(0, of_type.retracted), (if is_home { 1 } else { 2 }, of_type.items)]);
        }
        // An item is flagged before it changes, so that a crash between the two loses nothing. And other items hold
        // nothing that the raw items' own do not, since only that can be retracted later.
        items.sort_by_key(|(turn, _)| *turn);
        items.into_iter().for_each(|(_, items)| commit.before.push(items));
        commit
    }
}

impl OfType {
    fn new(pool: &Pool, item_type: ItemTypeId, how: &Composition) -> Self {
        let (rows, mut listeners, mut watchers) = (&pool.model().rows, Vec::new(), Vec::new());
        for route in pool.engine.routes.iter() {
            let spaces = Keyspaces::new(&route.pool, &route.target);
            for &row_type in
                route.rows.iter().filter(|&&row| route.pool == pool.name && rows[row].item == item_type)
            {
                let flags = Group::new(&spaces.pending(&rows[row_type].name));
                let read = how.read.is_some_and(|(raw, _)| Some(raw) == rows[row_type].source);
                listeners.push(Listener { row_type, read, cleared: flags.clone(), flags });
            }
            let mut lookups = route.rows.iter().flat_map(|&row_type| &rows[row_type].lookups);
            if lookups
                .any(|(of, item)| *item == item_type && *of.as_ref().unwrap_or(&route.pool) == pool.name)
            {
                watchers.push(Group::new(&spaces.changed()));
            }
        }
        let space = pool.space(item_type);
        Self {
            item_type,
            items: Group::new(&space),
            retracted: Group::new(&space),
            stored: Walk::new(space),
            listeners,
            watchers,
        }
    }
}

impl Listener {
    /// Flags an item as pending, and gives the flag's key.
    fn flag(&mut self, key: &str, how: &Composition) -> String {
        let (flag, pass) = (keyspaces::dirty_flag(key, how.sequence), how.read.filter(|_| self.read));
        self.flags.put_with(&flag, |out| put_number(pass.map_or(0, |(_, pass)| pass), out));
        flag
    }
}
