//! The fetch queue: what is to be read by key. It is in the store, so its entries are distinct and it has any length.

use std::collections::HashSet;

use duebridge_engine::source::Read;
use duebridge_engine::store::{Chunks, Group, WriteBatch};
use duebridge_engine::{CHUNK, Error, Records};
use duebridge_model::{RawField, RawType, Record, Value, field, unpad};
use serde::{Deserialize, Serialize};

use super::convert::PageRecords;
use super::phases::{Fetch, Position, odata};
use super::query::one_of;
use crate::{Field, Filter};

/// More keys than a URL has room for.
pub(super) const KEYS_PER_REQUEST: usize = 160;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Lookup {
    /// SAP's names of fields, each with the ways in which its value may be written.
    pub fields: Vec<(String, Vec<String>)>,
    /// A scan that finished did not see it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed: bool,
    /// SAP has shown rows of it that differ from the stored ones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub differs: bool,
    /// An earlier page of the answer has brought it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    found: bool,
    /// The key under which an earlier variant has stored it. That item is to be emptied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_key: Option<String>,
}

impl Lookup {
    pub(super) fn of(fields: Vec<(String, Vec<String>)>) -> Self {
        Self { fields, missed: false, differs: false, found: false, old_key: None }
    }

    /// For a document, by the fields that name it as its own service wrote them.
    pub(super) fn document<'a>(raw: &RawType, values: impl Iterator<Item = &'a str>) -> Self {
        let written = |(field, value): (&RawField, &str)| {
            let (name, mut all) = forms(field, value);
            // A service may drop zeros in its replies, and still want them in a filter.
            all.retain(|form| form.len() > value.len());
            all.insert(0, value.to_owned());
            (name, all)
        };
        Self::of(document_fields(raw).zip(values).map(written).collect())
    }

    /// For the document of a stored row.
    pub(super) fn stored(raw: &RawType, row: &[Value]) -> Self {
        Self::document(raw, document_fields(raw).map(|of| field(row, of.slot).as_str()))
    }

    /// For one row, by the values of its key fields. `None` if one of them is not known.
    pub(super) fn row(raw: &RawType, value_of: impl Fn(&RawField) -> Option<Value>) -> Option<Self> {
        let written = |&index: &usize| {
            let mut text = String::new();
            value_of(&raw.fields[index])?.write_text(&mut text);
            Some(forms(&raw.fields[index], &text))
        };
        odata(raw).key.iter().map(written).collect::<Option<_>>().map(Self::of)
    }

    pub(super) fn missed(self) -> Self {
        Self { missed: true, ..self }
    }

    pub(super) fn differing(self, differs: bool) -> Self {
        Self { differs, ..self }
    }

    pub(super) fn under_old_key(self, key: &str) -> Self {
        Self { old_key: Some(key.to_owned()), ..self }
    }

    /// Whether the stored document must not stay if the rest of the answer does not bring it.
    pub(super) fn is_gone_unless_found(&self) -> bool {
        !self.found && self.old_key.is_none()
    }

    /// What names the [document](Self::document) that it is for.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(_, forms)| forms.first().map_or("", String::as_str))
    }

    /// A raw item that has those fields alone.
    pub(super) fn as_row(&self, raw: &RawType) -> Record {
        let mut row = vec![Value::Absent; raw.record.width()];
        document_fields(raw)
            .zip(self.values())
            .for_each(|(field, value)| row[field.slot] = Value::text(value));
        row.into()
    }

    /// Its key in the queue. In a field without `pad`, leading zeros may tell two documents apart.
    pub(super) fn queue_key(&self, raw: &RawType) -> String {
        let mut values = document_fields(raw).zip(self.values());
        let has_zeros = values.any(|(field, value)| field.pad.is_none() && unpad(value) != value);
        let lengths = self.values().filter(|_| has_zeros).map(|value| format!("#{}", value.len()));
        [self.key()].into_iter().chain(lengths).collect()
    }

    /// What a reply's document is recognized by, however the service pads it.
    pub(super) fn key(&self) -> String {
        self.values().map(document_key).collect::<String>().chars().take(200).collect()
    }

    /// `known` are the service's fields, which give each value its type.
    pub(super) fn filter(&self, known: &[Field]) -> Filter {
        let kind = |name: &str| known.iter().find(|field| field.name == name).map(|field| &field.kind);
        Filter::And(self.fields.iter().map(|(name, forms)| one_of(name, kind(name), forms)).collect())
    }

    pub(super) fn put(&self, key: &str, queue: &mut Group) {
        // Writing into a vector cannot fail.
        queue.put_with(key, |out| drop(serde_json::to_writer(out, self)));
    }

    pub(super) fn put_document(&self, raw: &RawType, queue: &mut Group) {
        self.put(&self.queue_key(raw), queue);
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

/// The fields that name a document.
fn document_fields(raw: &RawType) -> impl Iterator<Item = &RawField> {
    odata(raw).key[..odata(raw).document].iter().map(|&index| &raw.fields[index])
}

/// One value of a key, however a service pads it.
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
            if *to != Position::End && to.key().is_none_or(|last| *key > *last) {
                return Ok(answered);
            }
            done.delete(&key);
            answered.push((key, serde_json::from_slice(&bytes)?));
        }
    }
    Ok(answered)
}

/// For a request whose answer goes on in a later fetch: takes note of the documents that are there, and gives those
/// that would otherwise have counted as gone.
pub(super) fn note_found(
    read: &Read,
    (after, last): (Option<&str>, &str),
    pages: &PageRecords<'_>,
    records: &mut WriteBatch,
) -> Result<Vec<(String, Lookup)>, Error> {
    let (raw, mut found) = (read.raw(), Vec::new());
    let came: HashSet<String> = pages.iter().map(|row| Lookup::stored(raw, &row).key()).collect();
    let entries = read.run.pool.store().scan(&by_key(raw), "", after, KEYS_PER_REQUEST)?;
    let queue = records.then(&by_key(raw));
    for (key, bytes) in entries.into_iter().filter(|(key, _)| **key <= *last) {
        let lookup: Lookup = serde_json::from_slice(&bytes)?;
        if lookup.is_gone_unless_found() && came.contains(&lookup.key()) {
            Lookup { missed: false, differs: false, found: true, ..lookup.clone() }.put(&key, queue);
            found.push((key, lookup));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Literal};

    #[test]
    fn a_key_is_asked_for_with_its_fields_types() {
        let known = [("Doc", Kind::Text), ("Line", Kind::Integer)]
            .map(|(name, kind)| Field { name: name.into(), kind });
        let lookup = Lookup::of(["Doc", "Line"].map(|name| (name.to_owned(), vec!["7".to_owned()])).into());
        let is = |name: &str, value| Filter::Or(vec![Filter::Eq(name.into(), value)]);
        let expected = vec![is("Doc", Literal::Text("7".into())), is("Line", Literal::Integer(7))];
        assert_eq!(lookup.filter(&known), Filter::And(expected));
    }

    #[test]
    fn leading_zeros_tell_documents_apart_in_the_queue_unless_their_field_is_padded() {
        for (field, is_one) in [("'text'", false), ("{ type = 'text', pad = 4 }", true)] {
            let text = format!(
                "format = 1
                raw.bill.fields.Doc = {field}
                raw.bill.odata = {{ version = 4, service = '/z', set = 'Bill', key = ['Doc'], whole_documents = true }}
                items.bill.key = ['number']
                items.bill.from.bill = {{ key = ['Doc'], collect.lines = {{ snapshot = true, copy = true }} }}
                rows.bills = {{ from = 'bill', id = 'number', fields.number = 'number' }}"
            );
            let model = duebridge_model::Model::compile("bills.toml", &text).unwrap();
            let raw = model.raws.iter().next().unwrap();
            let [short, long] = ["700", "0700"].map(|number| Lookup::document(raw, [number].into_iter()));
            assert_eq!((short.queue_key(raw) == long.queue_key(raw), short.key()), (is_one, long.key()));
        }
    }
}
