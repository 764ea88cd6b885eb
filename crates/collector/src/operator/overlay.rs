//! A store that reads through to the real one, and keeps every change to itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duebridge_engine::store::{Lease, MemoryStore, Record, Store, StoreError, WriteBatch};

/// The first byte of a record in `top`.
const DELETED: u8 = 0;
const PUT: u8 = 1;

pub(super) struct Overlay {
    base: Arc<dyn Store>,
    top: Arc<dyn Store>,
}

impl Overlay {
    /// The changes go into `top`, which holds nothing but such changes, or else into memory.
    pub(super) fn on(base: &Arc<dyn Store>, top: Option<Arc<dyn Store>>) -> Arc<dyn Store> {
        Arc::new(Self { base: base.clone(), top: top.unwrap_or_else(|| Arc::new(MemoryStore::new())) })
    }
}

impl Store for Overlay {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        let mut covered = vec![false; keys.len()];
        self.top.get_many(space, keys, &mut |index, bytes| {
            covered[index] = true;
            if let [PUT, value @ ..] = bytes {
                found(index, value);
            }
        })?;
        let (places, rest): (Vec<usize>, Vec<&str>) =
            keys.iter().copied().enumerate().filter(|(index, _)| !covered[*index]).unzip();
        self.base.get_many(space, &rest, &mut |index, bytes| found(places[index], bytes))
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let (mut records, mut after, mut size) = (Vec::new(), after.map(str::to_owned), limit);
        while records.len() < limit {
            let base = self.base.scan(space, prefix, after.as_deref(), size)?;
            let top = self.top.scan(space, prefix, after.as_deref(), size)?;
            // Past the end of a full chunk, nothing is known of its side.
            after = [&base, &top]
                .into_iter()
                .filter_map(|side| side.get(size - 1))
                .map(|last| &last.0)
                .min()
                .cloned();
            let mut merged: BTreeMap<String, Vec<u8>> = base.into_iter().collect();
            for (key, bytes) in top {
                match &bytes[..] {
                    [PUT, value @ ..] => merged.insert(key, value.to_vec()),
                    _ => merged.remove(&key),
                };
            }
            records.extend(
                merged.into_iter().take_while(|(key, _)| after.as_ref().is_none_or(|end| key <= end)),
            );
            if after.is_none() {
                break;
            }
            size = size.max(duebridge_engine::CHUNK);
        }
        records.truncate(limit);
        Ok(records)
    }

    fn write(&self, _: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        let mut marked = WriteBatch::default();
        for group in changes.groups() {
            let (top, mut deleted) = (marked.then(group.space()), Vec::new());
            for (key, value) in group.sorted() {
                match value {
                    Some(value) => top.put_with(key, |out| out.extend([PUT].iter().chain(value))),
                    None => {
                        top.delete(key);
                        deleted.push(key);
                    }
                }
            }
            // Only where there is something to hide: every scan would have to step over the others.
            self.base
                .get_many(group.space(), &deleted, &mut |index, _| top.put(deleted[index], &[DELETED]))?;
        }
        self.top.write(None, &marked)
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        if self.get(space, key)?.as_deref() != expected {
            return Ok(false);
        }
        let mut changes = WriteBatch::default();
        match new {
            Some(value) => changes.then(space).put(key, value),
            None => changes.then(space).delete(key),
        }
        self.write(None, &changes).map(|()| true)
    }

    /// It has one writer, and is thrown away after a failure.
    fn is_atomic(&self) -> bool {
        true
    }

    fn acquire(&self, _: &Lease, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    fn take_over(&self, _: &Lease, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    fn renew(&self, _: &Lease, _: Duration) -> Result<(), StoreError> {
        Ok(())
    }

    fn release(&self, _: &Lease) -> Result<(), StoreError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlay_reads_like_one_store_with_all_the_changes_and_leaves_its_base_alone() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut change = |stores: [&Arc<dyn Store>; 2]| {
                let mut changes = WriteBatch::default();
                let group = changes.then("s");
                for _ in 0..30 {
                    let key = format!("{}{}", random.char('a'..='c'), random.u8(..12));
                    if random.bool() {
                        group.put(&key, &vec![0; random.usize(..3)])
                    } else {
                        group.delete(&key)
                    }
                }
                stores.iter().for_each(|store| store.write(None, &changes).unwrap());
            };
            let [base, model]: [Arc<dyn Store>; 2] = [(); 2].map(|()| Arc::new(MemoryStore::new()) as _);
            change([&base, &model]);
            let (before, overlay) = (base.scan("s", "", None, 99).unwrap(), Overlay::on(&base, None));
            for limit in [1, 2, 5, 99] {
                change([&overlay, &model]);
                for (prefix, after) in [("", None), ("b", None), ("", Some("b3")), ("c", Some("a"))] {
                    let scan = |store: &Arc<dyn Store>| store.scan("s", prefix, after, limit).unwrap();
                    assert_eq!(scan(&overlay), scan(&model), "seed {seed}");
                }
                for key in ["a1", "b2", "c3"] {
                    assert_eq!(overlay.get("s", key).unwrap(), model.get("s", key).unwrap(), "seed {seed}");
                }
            }
            assert_eq!(base.scan("s", "", None, 99).unwrap(), before);
        }
    }
}
