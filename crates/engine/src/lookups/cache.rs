//! Keeps looked-up items in memory while many rows are rendered.
//!
//! Documents come in the order of their numbers, so their accounts come in no order at all. Reading each account by
//! its key costs as much as all else that is done for its document. So once a keyspace has been asked often, it is
//! read in key order, a piece for every so many single reads.

use duebridge_model::Item;
use duebridge_model::codec::{Reader, put_number, put_text};

use super::Subject;
use crate::store::Store;
use crate::{CHUNK, Error};

/// After this many single reads, a piece is read, which costs about as much.
const READS_PER_PIECE: usize = 128;
/// About 400,000 small items. The rest is read by key.
const MAX_BYTES: usize = 40 << 20;
const BYTES_PER_PLACE: usize = 24;

#[derive(Default)]
pub(crate) struct ItemCache {
    /// Where an item stands in `bytes`, or `None` if it has changed since.
    places: foldhash::HashMap<Subject, Option<u32>>,
    /// For each item, its key and its stored form.
    bytes: Vec<u8>,
    keyspaces: foldhash::HashMap<String, Coverage>,
}

/// How much of a keyspace has been read.
#[derive(Default)]
struct Coverage {
    last_key: Option<String>,
    is_whole: bool,
    single_reads: usize,
}

/// One item to find.
pub(super) struct Wanted<'a> {
    pub keyspace: &'a str,
    /// What stands before a key in its [`Subject`].
    pub prefix: &'a str,
    pub key: &'a str,
    pub subject: Subject,
}

impl ItemCache {
    /// Must be called for every item that changes, before a row that reads it is rendered for that reason.
    pub(crate) fn forget(&mut self, subject: Subject) {
        if self.size() > 2 * MAX_BYTES {
            *self = Self::default();
        } else if !self.keyspaces.values().all(Coverage::is_empty) {
            self.places.insert(subject, None);
        }
    }

    fn size(&self) -> usize {
        self.bytes.len() + self.places.len() * BYTES_PER_PLACE
    }

    /// The item, which is empty if the store has none.
    pub(super) fn get(&mut self, store: &dyn Store, wanted: &Wanted<'_>) -> Result<Item, Error> {
        match self.places.get(&wanted.subject) {
            Some(&Some(place)) => {
                let mut reader = Reader::new(&self.bytes[place as usize..]);
                if reader.counted_bytes()? == wanted.key.as_bytes() {
                    return Ok(Item::decode(reader.counted_bytes()?)?);
                }
            }
            Some(None) => {}
            None if self.keyspaces.get(wanted.keyspace).is_some_and(|it| it.covers(wanted.key)) => {
                return Ok(Item::default());
            }
            None => self.count_single_read(store, wanted)?,
        }
        let stored = store.get(wanted.keyspace, wanted.key)?;
        Ok(stored.map(|bytes| Item::decode(&bytes)).transpose()?.unwrap_or_default())
    }

    fn count_single_read(&mut self, store: &dyn Store, wanted: &Wanted<'_>) -> Result<(), Error> {
        let has_room = self.size() < MAX_BYTES;
        let coverage = self.keyspaces.entry(wanted.keyspace.to_owned()).or_default();
        coverage.single_reads += 1;
        if !has_room || !coverage.single_reads.is_multiple_of(READS_PER_PIECE) {
            return Ok(());
        }
        let mut name = wanted.prefix.to_owned();
        let mut keep = |key: &[u8], item: &[u8]| {
            let key = String::from_utf8_lossy(key);
            name.replace_range(wanted.prefix.len().., &key);
            // An item that finds no room counts as changed, and so is read by key.
            let place = u32::try_from(self.bytes.len()).ok().filter(|_| self.bytes.len() < MAX_BYTES);
            self.places.insert(Subject::of(&name), place);
            if place.is_some() {
                put_text(&key, &mut self.bytes);
                put_number(item.len() as u64, &mut self.bytes);
                self.bytes.extend_from_slice(item);
            }
        };
        coverage.last_key = store.visit(wanted.keyspace, coverage.last_key.as_deref(), CHUNK, &mut keep)?;
        coverage.is_whole = coverage.last_key.is_none();
        Ok(())
    }
}

impl Coverage {
    fn is_empty(&self) -> bool {
        !self.is_whole && self.last_key.is_none()
    }

    fn covers(&self, key: &str) -> bool {
        self.is_whole || self.last_key.as_deref().is_some_and(|last| key <= last)
    }
}

#[cfg(test)]
mod tests {
    use duebridge_model::Version;

    use super::*;
    use crate::store::{MemoryStore, WriteBatch};

    fn item(load: u64) -> Item {
        Item::tombstone(Version { load, ..Version::default() })
    }

    #[test]
    fn it_gives_what_the_store_has_before_and_after_it_has_read_ahead() {
        let store = MemoryStore::new();
        let put = |numbers: &mut dyn Iterator<Item = u64>, add: u64| {
            let mut writes = WriteBatch::default();
            let items = writes.then("items");
            numbers.for_each(|n| items.put_with(&n.to_string(), |out| item(n + add).encode(out)));
            store.write(None, &writes).unwrap();
        };
        put(&mut (0..24_000).step_by(2), 0);
        let get = |cache: &mut ItemCache, n: u64| {
            let (key, subject) = (n.to_string(), Subject::of(&format!("p/{n}")));
            cache.get(&store, &Wanted { keyspace: "items", prefix: "p/", key: &key, subject }).unwrap()
        };
        let (mut cache, mut random) = (ItemCache::default(), fastrand::Rng::with_seed(1));
        for n in std::iter::repeat_with(|| random.u64(..24_000)).take(3000) {
            assert_eq!(get(&mut cache, n), if n % 2 == 0 { item(n) } else { Item::default() });
        }
        assert!(cache.keyspaces["items"].is_whole && cache.keyspaces["items"].single_reads < 400);

        put(&mut [10, 11].into_iter(), 100);
        ["p/10", "p/11"].into_iter().for_each(|name| cache.forget(Subject::of(name)));
        assert_eq!([get(&mut cache, 10), get(&mut cache, 11)], [item(110), item(111)]);
    }
}
