//! Each load's text, kept as long as the load, so that it can be mapped again.

use std::path::PathBuf;

use duebridge_engine::store::WriteBatch;
use duebridge_formats::{DateOrder, DecimalMark, ListHints, Spool, Text};
use duebridge_model::codec::Damaged;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::records::{Keyspace, Records};

const PIECE_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    Body(KeptBody),
    /// A delete through the API. With it, a replay does not bring back an item whose tombstone was purged.
    Delete {
        item_type: String,
        key: String,
        time: i64,
        /// The load and the position of the raw items that the item was made of.
        #[serde(default)]
        origins: Vec<(u64, u32)>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct KeptBody {
    pub is_sheet: bool,
    pub hints: ListHints,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// An erasure writes the text anew as the other of two editions, and then switches to that.
    pub is_second_edition: bool,
    pub pieces: u32,
    /// Some raw items have gone into items and cannot be mapped again, because they were erased or no longer fit.
    pub is_partial: bool,
}

/// Also the prefix of its pieces.
pub(crate) fn key(load: u64) -> String {
    format!("{load:016x}")
}

fn edition(load: u64, is_second: bool) -> String {
    format!("{}/{}/", key(load), u8::from(is_second))
}

impl KeptBody {
    fn piece_key(&self, load: u64, index: u32) -> String {
        format!("{}{index:06x}", edition(load, self.is_second_edition))
    }

    /// Calls `put` with the key and the bytes of each piece, and counts them.
    pub(crate) fn pack(
        &mut self,
        load: u64,
        text: &mut Text,
        mut put: impl FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.pieces = 0;
        for block in text.blocks(PIECE_BYTES as u64)? {
            put(&self.piece_key(load, self.pieces), &zstd::bulk::compress(&block?, 1)?)?;
            self.pieces += 1;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct KeptLoads {
    pub records: Records,
    /// The folder for a text while it is read.
    pub spool: PathBuf,
}

impl KeptLoads {
    pub(crate) fn get(&self, load: u64) -> Result<Option<Kept>> {
        self.records.get(Keyspace::Kept, &key(load))
    }

    pub(crate) fn save(&self, load: u64, body: KeptBody) -> Result<()> {
        self.records.save(Keyspace::Kept, &key(load), &Kept::Body(body))
    }

    /// `None` if the load has just passed the retention.
    pub(crate) fn text(&self, load: u64, body: &KeptBody) -> Result<Option<Text>> {
        let space = self.records.keyspace(Keyspace::KeptText);
        let mut spool = Spool::new(&self.spool, 0);
        for index in 0..body.pieces {
            let Some(piece) = self.records.store.get(&space, &body.piece_key(load, index))? else {
                return Ok(None);
            };
            spool.append(&zstd::bulk::decompress(&piece, PIECE_BYTES).map_err(|_| Damaged)?)?;
        }
        Ok(Some(Text::restored(spool, body.is_sheet)))
    }

    /// Stores what an erasure has left of a text.
    pub(crate) fn replace(&self, load: u64, old: &KeptBody, text: &mut Text) -> Result<()> {
        let mut body =
            KeptBody { is_second_edition: !old.is_second_edition, is_partial: true, ..old.clone() };
        body.pack(load, text, |key, piece| {
            let mut changes = WriteBatch::default();
            changes.then(&self.records.keyspace(Keyspace::KeptText)).put(key, piece);
            Ok(self.records.store.write(None, &changes)?)
        })?;
        self.save(load, body.clone())?;
        self.drop_other_edition(load, &body)
    }

    pub(crate) fn drop_other_edition(&self, load: u64, body: &KeptBody) -> Result<()> {
        self.records.delete_prefix(Keyspace::KeptText, &edition(load, !body.is_second_edition))
    }

    pub(crate) fn forget(&self, load: u64, changes: &mut WriteBatch) -> Result<()> {
        if let Some(Kept::Body(body)) = self.get(load)? {
            self.drop_other_edition(load, &body)?;
            let pieces = changes.then(&self.records.keyspace(Keyspace::KeptText));
            (0..body.pieces).for_each(|index| pieces.delete(&body.piece_key(load, index)));
        }
        changes.then(&self.records.keyspace(Keyspace::Kept)).delete(&key(load));
        Ok(())
    }
}
