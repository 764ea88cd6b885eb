//! The updates of consecutive raw items, compressed.
//!
//! A chunk starts with the names of the model's item types, so that it outlives a change of the model. Then
//! each raw item has the number of its updates, and each update its type, key and encoded change.

use std::ops::Range;

use compact_str::CompactString;
use duebridge_model::codec::{Damaged, Reader, put_number, put_text};
use duebridge_model::{Item, ItemTypeId, Model, Update};

/// A chunk ends with the raw item that takes it past this size.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// Appends one raw item. `change` is scratch space.
pub(super) fn encode(updates: &[Update], change: &mut Vec<u8>, out: &mut Vec<u8>) {
    put_number(updates.len() as u64, out);
    for update in updates {
        change.clear();
        update.change.encode(change);
        put_number(update.item_type.index() as u64, out);
        put_text(&update.key, out);
        put_number(change.len() as u64, out);
        out.extend_from_slice(change);
    }
}

#[derive(Default)]
pub(super) struct ChunkWriter {
    bytes: Vec<u8>,
}

impl ChunkWriter {
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// One [encoded](encode) raw item.
    pub(super) fn add(&mut self, model: &Model, raw_item: &[u8]) {
        if self.bytes.is_empty() {
            put_number(model.items.len() as u64, &mut self.bytes);
            model.items.iter().for_each(|item| put_text(&item.name, &mut self.bytes));
        }
        self.bytes.extend_from_slice(raw_item);
    }

    pub(super) fn take(&mut self) -> std::io::Result<Vec<u8>> {
        let packed = zstd::bulk::compress(&self.bytes, -1);
        self.bytes.clear();
        packed
    }
}

pub(crate) struct Chunk {
    bytes: Vec<u8>,
    /// The raw items that are wanted.
    range: Range<u64>,
}

/// An update that is not decoded yet, which would take ten times the memory.
pub(crate) struct StoredUpdate<'a> {
    pub item_type: ItemTypeId,
    pub key: &'a str,
    change: &'a [u8],
}

impl StoredUpdate<'_> {
    pub(crate) fn bytes(&self) -> usize {
        self.change.len()
    }

    pub(crate) fn decode(&self) -> Result<Update, Damaged> {
        Ok(Update { item_type: self.item_type, key: self.key.into(), change: Item::decode(self.change)? })
    }
}

impl Chunk {
    pub(super) fn open(packed: &[u8], range: Range<u64>) -> Result<Self, Damaged> {
        let size =
            zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().filter(|size| size >> 32 == 0);
        let bytes = zstd::bulk::decompress(packed, size.ok_or(Damaged)? as usize).map_err(|_| Damaged)?;
        Ok(Self { bytes, range })
    }

    /// Without those of item types that the model no longer has.
    pub(crate) fn updates<'a>(
        &'a self,
        model: &Model,
        out: &mut Vec<StoredUpdate<'a>>,
    ) -> Result<(), Damaged> {
        let (names, mut reader) = self.wanted()?;
        let types: Vec<_> = names.into_iter().map(|name| model.item(name)).collect();
        for _ in self.range.clone() {
            if reader.rest().is_empty() {
                break;
            }
            for _ in 0..reader.count()? {
                let (item_type, key, change) = read_update(&mut reader)?;
                let item_type = *types.get(item_type).ok_or(Damaged)?;
                out.extend(item_type.map(|item_type| StoredUpdate { item_type, key, change }));
            }
        }
        Ok(())
    }

    /// The key that each raw item is sorted by, and its size in bytes.
    pub(super) fn keys(&self) -> Result<Vec<(CompactString, usize)>, Damaged> {
        let (_, mut reader) = self.wanted()?;
        let key_and_size = |_| {
            let before = reader.rest().len();
            Ok((skip_raw_item(&mut reader)?.into(), before - reader.rest().len()))
        };
        self.range.clone().map(key_and_size).collect()
    }

    /// The names of the item types, and a reader at the first raw item that is wanted.
    fn wanted(&self) -> Result<(Vec<&str>, Reader<'_>), Damaged> {
        let mut reader = Reader::new(&self.bytes);
        let names = (0..reader.count()?).map(|_| reader.text()).collect::<Result<_, _>>()?;
        (0..self.range.start).try_for_each(|_| skip_raw_item(&mut reader).map(drop))?;
        Ok((names, reader))
    }
}

/// Gives the index of its item type, its key and its change.
fn read_update<'a>(reader: &mut Reader<'a>) -> Result<(usize, &'a str, &'a [u8]), Damaged> {
    let item_type = reader.number()? as usize;
    let key = reader.text()?;
    let length = reader.count()?;
    Ok((item_type, key, reader.bytes(length)?))
}

/// Gives the key of its first update, which is empty if it has none.
fn skip_raw_item<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Damaged> {
    let mut first = None;
    for _ in 0..reader.count()? {
        first = first.or(Some(read_update(reader)?.1));
    }
    Ok(first.unwrap_or_default())
}
