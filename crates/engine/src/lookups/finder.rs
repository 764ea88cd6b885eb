//! Serves `lookup` from the store, and notes what was asked for.

use std::collections::BTreeSet;

use compact_str::CompactString;
use duebridge_model::{Item, ItemTypeId, Lookups, RawTypeId, Rendered, Renderer, RowTypeId, Value};
use jiff::civil::Date;

use super::cache::Wanted;
use super::{ItemCache, Subject};
use crate::{Error, Pool, keyspaces};

/// An item with more elements than this is decoded once, however many rows read it.
const FEW_ELEMENTS: usize = 4;

pub(crate) struct Finder<'a> {
    pool: &'a Pool,
    unreadable: &'a BTreeSet<String>,
    cache: &'a mut ItemCache,
    places: Vec<Place>,
    large: foldhash::HashMap<Subject, (CompactString, Value)>,
    pub asked: Vec<Subject>,
    /// Evaluation cannot fail, so the store's error waits here.
    pub error: Option<Error>,
}

/// Where the items of one pool and type are.
struct Place {
    pool: Option<String>,
    item_type: ItemTypeId,
    keyspace: String,
    /// The name of the last item that was asked for, whose key starts at `key_start`.
    name: String,
    key_start: usize,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(pool: &'a Pool, unreadable: &'a BTreeSet<String>, cache: &'a mut ItemCache) -> Self {
        let (places, large, asked) = Default::default();
        Self { pool, unreadable, cache, places, large, asked, error: None }
    }

    fn place(&mut self, pool: Option<&str>, item_type: ItemTypeId) -> usize {
        let known = self.places.iter().position(|it| it.item_type == item_type && it.pool.as_deref() == pool);
        known.unwrap_or_else(|| {
            let (of_pool, of_type) =
                (pool.unwrap_or(&self.pool.name), &self.pool.model().items[item_type].name);
            let name = keyspaces::looked_up(of_pool, of_type, "");
            let keyspace = keyspaces::items(of_pool, of_type);
            self.places.push(Place {
                pool: pool.map(str::to_owned),
                item_type,
                keyspace,
                key_start: name.len(),
                name,
            });
            self.places.len() - 1
        })
    }
}

impl Lookups for Finder<'_> {
    fn is_readable(&self, source: RawTypeId) -> bool {
        !self.unreadable.contains(&self.pool.model().raws[source].name)
    }

    fn find(&mut self, pool: Option<&str>, item_type: ItemTypeId, key: &str) -> Value {
        let place = self.place(pool, item_type);
        let Place { keyspace, name, key_start, .. } = &mut self.places[place];
        name.truncate(*key_start);
        name.push_str(key);
        let subject = Subject::of(name);
        self.asked.push(subject);
        if let Some((_, record)) = self.large.get(&subject).filter(|(known, _)| known == key) {
            return record.clone();
        }
        match self
            .cache
            .get(self.pool.store(), &Wanted { keyspace, prefix: &name[..*key_start], key, subject })
        {
            Ok(item) if item.is_live() => {
                let record = self.pool.model().items[item_type].record(key, &item);
                if record.iter().any(|field| field.parts().len() > FEW_ELEMENTS) {
                    self.large.insert(subject, (key.into(), Value::Record(record.clone())));
                }
                Value::Record(record)
            }
            Ok(_) => Value::Null,
            Err(error) => {
                self.error = Some(error);
                Value::Null
            }
        }
    }
}

/// The rows of a single item, with what they look up among the stored ones.
pub(crate) fn render_one<'a>(
    pool: &'a Pool,
    unreadable: &BTreeSet<String>,
    row_type: RowTypeId,
    key: &str,
    item: &Item,
    today: Date,
) -> Result<Rendered<'a>, Error> {
    let (mut cache, mut rendered) = (ItemCache::default(), Rendered::default());
    let mut finder = Finder::new(pool, unreadable, &mut cache);
    Renderer::new(pool.model(), today).render_into(row_type, key, item, &mut finder, &mut rendered);
    finder.error.map_or(Ok(rendered), Err)
}
