//! Item types, and a stored item as a record.

use std::sync::Arc;

use jiff::civil::Date;

use crate::expr::{Buffers, Computed, Env, Expr};
use crate::{Item, KEY_SEPARATOR, NoLookups, RawTypeId, Record, RecordType, Value};

#[derive(Debug)]
pub struct ItemType {
    pub name: String,
    /// Its key's parts, attributes and collections.
    pub fields: Arc<RecordType>,
    pub rereads: Vec<Reread>,
    /// It only holds the rows of a source that is read whole, one each. The model file does not declare it.
    pub is_mirror: bool,
    pub(crate) width: usize,
    pub(crate) key_slots: Vec<usize>,
    pub(crate) collection_slots: Vec<usize>,
    /// Named conditions. The item's rows are held until all of them are met.
    pub(crate) complete: Vec<(String, Expr)>,
}

/// Documents to read again when an item's own source has changed.
#[derive(Debug)]
pub struct Reread {
    pub raw: RawTypeId,
    /// An index into that raw type's fields.
    pub field: usize,
    /// Also in a first read that `start_date` bounds.
    pub first_read: bool,
    pub(crate) values: Expr,
}

impl ItemType {
    /// The item as expressions see it.
    pub fn record(&self, key: &str, item: &Item) -> Record {
        let value = |slot| match item.value(slot) {
            Value::Absent => self.unset(slot, key),
            value => value,
        };
        (0..self.width).map(value).collect()
    }

    /// What a slot without a stored value reads as: a part of the key, an empty collection, or absent.
    #[inline(always)]
    fn unset(&self, slot: usize, key: &str) -> Value {
        match self.key_slots[..] {
            [only] if only == slot => Value::text(key),
            _ if let Some(part) = self.key_slots.iter().position(|&known| known == slot) => {
                Value::text(key.split(KEY_SEPARATOR).nth(part).unwrap_or_default())
            }
            _ if self.collection_slots.contains(&slot) => Value::List(Record::default()),
            _ => Value::Absent,
        }
    }

    /// How many parts its key has.
    pub fn key_length(&self) -> usize {
        self.key_slots.len()
    }
}

impl Reread {
    /// The texts to look for, given the item's record.
    pub fn values(&self, record: &Record, today: Date) -> Vec<String> {
        let (record, computed) = (Value::Record(record.clone()), Computed::default());
        let mut lookups = NoLookups;
        let values =
            self.values.eval(&mut Env::new(&record, &computed, Buffers::default(), today, &mut lookups));
        values.parts().iter().map(|value| value.as_str().to_owned()).filter(|text| !text.is_empty()).collect()
    }
}
