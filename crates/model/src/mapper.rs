//! Turns the raw items of one load into versioned updates.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::expr::{Buffers, Computed, Env, Expr, key};
use crate::model::{Change, Collect, Feed};
use crate::snapshots::Snapshots;
use crate::state::{Cell, Collection, Element};
use crate::{Item, Model, NoLookups, RawType, Record, Value, Version};

/// Stands between the parts of an item's key.
pub const KEY_SEPARATOR: char = '\u{1f}';
pub const MAX_KEY_BYTES: usize = 255;
const COUNTER_WIDTH: usize = 20;

/// A change to one canonical item.
#[derive(Debug, Clone, PartialEq)]
pub struct Update {
    pub item_type: usize,
    pub key: CompactString,
    pub change: Item,
}

/// A version that the input's envelope gives, as an IDoc's control record does.
#[derive(Debug, Clone, Default)]
pub struct Stamp {
    pub time: Option<Timestamp>,
    pub counter: CompactString,
}

/// What becomes of a raw item with a value that cannot be read. Inside a snapshot it is always stored,
/// since leaving it out would remove its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// The raw item is refused.
    SetAside,
    /// The value is stored as bad, and the rows that use it cannot be mapped until it is read again.
    Store,
}

pub struct Mapper<'a> {
    model: &'a Model,
    unreadable: Unreadable,
    arrival: Version,
    buffers: Buffers,
    snapshots: Snapshots,
    today: Date,
}

type Mapped<T> = Result<T, Arc<str>>;

impl<'a> Mapper<'a> {
    /// `arrival`, in microseconds, must not be below that of an earlier load.
    pub fn new(model: &'a Model, load: u64, arrival: i64, today: Date, unreadable: Unreadable) -> Self {
        let arrival = Version { time: arrival, load, ..Version::default() };
        Self {
            model,
            unreadable,
            arrival,
            buffers: Buffers::default(),
            snapshots: Snapshots::default(),
            today,
        }
    }

    /// Appends the updates of the load's next raw item; or none of them, and says why it is set aside.
    pub fn map(&mut self, raw_type: usize, raw: &Record, stamp: &Stamp, out: &mut Vec<Update>) -> Mapped<()> {
        let length = out.len();
        self.arrival.position += 1;
        let (raw, computed) = (Value::Record(raw.clone()), Computed::default());
        let mut lookups = NoLookups;
        let mut env = Env::new(&raw, &computed, std::mem::take(&mut self.buffers), self.today, &mut lookups);
        let result = self.map_feeds(raw_type, stamp, &mut env, out).or_else(|reason| {
            out.truncate(length);
            self.spoil_snapshots(raw_type, &reason, &mut env, out);
            if out.len() > length { Ok(()) } else { Err(reason) }
        });
        self.buffers = env.into_buffers();
        result
    }

    /// Left out, the raw item would be missing from its document's sums without a trace.
    fn spoil_snapshots<'e>(
        &mut self,
        raw_type: usize,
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

    /// An empty snapshot for each collection that the document of `raw` fills, of which only the key is read.
    pub fn vanish(&mut self, raw_type: usize, raw: &Record, out: &mut Vec<Update>) {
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

    fn map_feeds<'e>(
        &mut self,
        raw_type: usize,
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

    /// `version` with a part above all before it in this load.
    fn next(&mut self, version: &Version) -> Version {
        self.arrival.part += 1;
        Version { part: self.arrival.part, ..version.clone() }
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

    fn readable<'v>(&self, value: &'v Value) -> Mapped<&'v Value> {
        match value.fault() {
            Some(reason) if self.unreadable == Unreadable::SetAside => Err(reason.clone()),
            _ => Ok(value),
        }
    }

    fn collect<'e>(
        &mut self,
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
            if collect.each.is_none() {
                version = self.snapshots.version(feed.item, collect.slot, key, version);
            }
            collection.snapshot = Some(version.clone());
        }
        for_each(collect.each.as_ref(), env, |env| {
            let version = self.next(&version);
            match self.element(collect, &version, env) {
                Ok(None) => {}
                Ok(Some(element)) => collection.insert(element),
                Err(reason) if collect.snapshot => collection.insert(spoiled(collect, version, reason, env)),
                Err(reason) => return Err(reason),
            }
            Ok(())
        })?;
        Ok(collection)
    }

    fn element<'e>(
        &self,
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
                    .for_each(|(slot, value)| values[*slot] = value.eval_whole(env).clone());
                values.into()
            }
        };
        if !collect.snapshot {
            self.readable(&Value::Record(Record::clone(&values)))?;
        }
        Ok(Some(Element { key, deleted: None, touched: Some(version.clone()), values, older: Vec::new() }))
    }
}

/// The snapshots that the raw items of one load make together.
fn shared_snapshots(raw: &RawType) -> impl Iterator<Item = (&Feed, &Collect)> {
    raw.feeds.iter().filter(|feed| feed.each.is_none()).flat_map(|feed| {
        let shared = feed.collects.iter().filter(|collect| collect.snapshot && collect.each.is_none());
        shared.map(move |collect| (feed, collect))
    })
}

#[inline(always)]
fn bind<'e>(feed: &'e Feed, env: &mut Env<'e>) {
    for binding in &feed.lets {
        let value = binding.eval(env);
        env.stack.push(value);
    }
}

/// Stands for an element without a key. Nothing can tell which rows it belongs to, so it spoils them all.
fn spoiled<'e>(collect: &'e Collect, version: Version, reason: Arc<str>, env: &Env<'e>) -> Element {
    let values = vec![Value::Bad(reason); element_width(collect, env)].into();
    Element { key: "?".into(), touched: Some(version), values, ..Element::default() }
}

fn element_width<'e>(collect: &'e Collect, env: &Env<'e>) -> usize {
    match collect.copy {
        Some(slot) => env.stack[slot].parts().len(),
        None => collect.change.sets.iter().map(|(slot, _)| slot + 1).max().unwrap_or(0),
    }
}

/// Calls `body` with each element of `list` on the stack, or just once if there is no list.
#[inline(always)]
fn for_each<'e>(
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
pub(crate) fn holds<'e>(condition: Option<&'e Expr>, otherwise: bool, env: &mut Env<'e>) -> Mapped<bool> {
    match condition {
        Some(condition) => condition.test(env),
        None => Ok(otherwise),
    }
}

#[inline(always)]
fn required_key<'e>(change: &'e Change, env: &mut Env<'e>) -> Mapped<CompactString> {
    key(&change.key, env)?.ok_or_else(|| format!("the key {} is empty", change.key_text).into())
}
