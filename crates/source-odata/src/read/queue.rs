//! The fetch queue: what is to be read by key. It is in the store, so its entries are distinct and it has any length.

use duebridge_engine::source::Read;
use duebridge_engine::store::{Chunks, Group, WriteBatch};
use duebridge_engine::{CHUNK, Error};
use duebridge_model::{RawField, RawType, unpad};
use serde::{Deserialize, Serialize};

use super::phases::{Fetch, Position, odata};
use super::query::one_of;
use crate::Filter;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Lookup {
    /// SAP's names of fields, each with the ways in which its value may be written.
    pub fields: Vec<(String, Vec<String>)>,
    /// A scan that finished did not see it, so if it is not found it is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed: bool,
}

impl Lookup {
    pub(super) fn of(fields: Vec<(String, Vec<String>)>) -> Self {
        Self { fields, missed: false }
    }

    /// For a document, by its number as its own service wrote it.
    pub(super) fn document(raw: &RawType, number: &str) -> Self {
        Self::of(vec![(number_field(raw).from.clone(), vec![number.to_owned()])])
    }

    pub(super) fn missed(self) -> Self {
        Self { missed: true, ..self }
    }

    /// The number of the [document](Self::document) that it is for.
    pub(super) fn number(&self) -> &str {
        self.fields.first().and_then(|(_, forms)| forms.first()).map_or("", String::as_str)
    }

    pub(super) fn filter(&self) -> Filter {
        Filter::And(self.fields.iter().map(|(name, forms)| one_of(name, forms)).collect())
    }

    pub(super) fn put(&self, key: &str, queue: &mut Group) {
        // Writing into a vector cannot fail.
        queue.put_with(key, |out| drop(serde_json::to_writer(out, self)));
    }

    pub(super) fn put_document(&self, queue: &mut Group) {
        self.put(&document_key(self.number()), queue);
    }
}

/// The keyspace of the rows and documents to load.
pub(super) fn by_key(raw: &RawType) -> String {
    format!("wanted/{}", raw.name)
}

/// The keyspace of the values whose documents must be found first.
pub(super) fn by_field(raw: &RawType) -> String {
    format!("probes/{}", raw.name)
}

/// The queue that a fetch works through, if any.
pub(super) fn keyspace(raw: &RawType, fetch: Fetch) -> Option<String> {
    match fetch {
        Fetch::ByKey => Some(by_key(raw)),
        Fetch::ByField => Some(by_field(raw)),
        _ => None,
    }
}

/// A value from elsewhere, padded and not, since services differ.
pub(super) fn forms(field: &RawField, value: &str) -> (String, Vec<String>) {
    let mut forms = vec![value.to_owned()];
    if let Some(width) = field.pad.filter(|_| value.bytes().all(|byte| byte.is_ascii_digit())) {
        forms = vec![format!("{:0>width$}", unpad(value)), unpad(value).to_owned()];
        forms.dedup();
    }
    (field.from.clone(), forms)
}

/// The field that names a document.
pub(super) fn number_field(raw: &RawType) -> &RawField {
    &raw.fields[odata(raw).key[0]]
}

/// The key under which a document is queued, however a service pads it.
pub(super) fn document_key(number: &str) -> String {
    format!("={}", unpad(number).escape_debug()).chars().take(200).collect()
}

/// Takes off the queue the entries that the fetch from `from` to `to` has asked SAP for.
pub(super) fn take_answered(
    read: &Read,
    fetch: Fetch,
    from: &Position,
    to: &Position,
    records: &mut WriteBatch,
) -> Result<Vec<(String, Lookup)>, Error> {
    let mut answered = Vec::new();
    let Some(queue) = keyspace(read.raw(), fetch) else { return Ok(answered) };
    let done = records.then(&queue);
    for chunk in Chunks::new(CHUNK, |after, limit| read.run.pool.store().scan(&queue, "", after, limit))
        .after(from.key())
    {
        for (key, bytes) in chunk? {
            if to.key().is_some_and(|last| *key > *last) {
                return Ok(answered);
            }
            done.delete(&key);
            answered.push((key, serde_json::from_slice(&bytes)?));
        }
    }
    Ok(answered)
}
