//! A compiled model. Types refer to each other by their index in the [`Model`]'s lists.

use std::sync::{Arc, Mutex, OnceLock};

use jiff::civil::Date;

use crate::error::SourceFile;
use crate::expr::{Buffers, Computed, Env, Expr, Typed};
use crate::file::Node;
use crate::json::Label;
use crate::{Item, KEY_SEPARATOR, Layout, NoLookups, Record, RecordType, Type, Value};

#[derive(Debug)]
pub struct Model {
    pub raws: Vec<RawType>,
    pub items: Vec<ItemType>,
    /// Parents come before their children.
    pub rows: Vec<RowType>,
    pub(crate) layout: Layout,
    pub(crate) files: Vec<SourceFile>,
    /// The file with `extends` resolved.
    pub(crate) tree: Node,
    /// Kept because every step of a run asks for them again.
    pub(crate) fingerprint: OnceLock<String>,
    pub(crate) last_bound: Mutex<Option<(Layout, Arc<Model>)>>,
}

/// What a source sends. A raw item is a [`Record`] with each field in its slot.
#[derive(Debug)]
pub struct RawType {
    pub name: String,
    pub fields: Vec<RawField>,
    pub record: Arc<RecordType>,
    pub idoc: bool,
    pub odata: Option<OData>,
    /// The field, as an index into `fields`, that names the debtor whose data this is.
    pub debtor: Option<usize>,
    pub(crate) version: Option<Expr>,
    pub(crate) counter: Option<Expr>,
    pub(crate) feeds: Vec<Feed>,
}

#[derive(Debug, Clone)]
pub struct RawField {
    /// What expressions call it.
    pub name: String,
    /// What the source calls it.
    pub from: String,
    pub slot: usize,
    pub kind: RawKind,
    /// The width to which some service pads it with zeros.
    pub pad: Option<usize>,
    /// Whether a field that the source leaves out clears what is stored. `None` leaves it to the input's kind.
    pub missing_clears: Option<bool>,
    /// How files write this date, in `strftime` notation.
    pub format: Option<String>,
    /// How files write this decimal.
    pub decimal_mark: Option<char>,
}

#[derive(Debug, Clone)]
pub enum RawKind {
    Scalar(Type),
    /// A list of records, each `width` slots long: an expanded navigation property, or a segment.
    Nested {
        fields: Vec<RawField>,
        width: usize,
    },
}

/// Where and how a raw type is read. Fields are indexes into [`RawType::fields`].
#[derive(Debug, Clone)]
pub struct OData {
    /// 2 or 4.
    pub version: u8,
    pub service: String,
    pub set: String,
    pub key: Vec<usize>,
    pub delta: Vec<usize>,
    pub company_code: Option<usize>,
    /// Fields, each with the texts of which it must be one.
    pub filter: Vec<(usize, Vec<String>)>,
    pub paging: Paging,
    /// Rows that share their first key field are only ever loaded together.
    pub whole_documents: bool,
    pub reconcile: Option<Reconcile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Paging {
    Key,
    Skip,
    Link,
}

#[derive(Debug, Clone)]
pub struct Reconcile {
    pub status: usize,
    /// The status of an open row.
    pub open: String,
    pub cleared_on: usize,
    pub cleared_days: i64,
}

/// How a raw type feeds an item type.
#[derive(Debug)]
pub(crate) struct Feed {
    pub item: usize,
    pub each: Option<Expr>,
    pub lets: Vec<Expr>,
    pub change: Change,
    pub collects: Vec<Collect>,
}

/// What happens to one item or element.
#[derive(Debug)]
pub(crate) struct Change {
    pub when: Option<Expr>,
    pub key: Vec<Expr>,
    /// For errors.
    pub key_text: String,
    pub delete: Option<Expr>,
    pub sets: Vec<(usize, Expr)>,
}

#[derive(Debug)]
pub(crate) struct Collect {
    pub slot: usize,
    pub each: Option<Expr>,
    pub snapshot: bool,
    /// The element is the raw record in this slot of the stack, as it is.
    pub copy: Option<usize>,
    pub change: Change,
}

#[derive(Debug)]
pub struct ItemType {
    pub name: String,
    /// Its key's parts, attributes and collections.
    pub fields: Arc<RecordType>,
    pub rereads: Vec<Reread>,
    pub(crate) width: usize,
    pub(crate) key_slots: Vec<usize>,
    pub(crate) collection_slots: Vec<usize>,
    pub(crate) complete: Vec<(String, Expr)>,
}

/// Documents to read again when an item's own source has changed.
#[derive(Debug)]
pub struct Reread {
    pub raw: usize,
    /// An index into that raw type's fields.
    pub field: usize,
    /// Also in a first read that `start_date` bounds.
    pub first_read: bool,
    pub(crate) values: Expr,
}

#[derive(Debug)]
pub struct RowType {
    pub name: String,
    pub item: usize,
    /// The raw type whose rows count as received for it.
    pub source: Option<usize>,
    /// The raw types to read before it is published, in order.
    pub reads: Vec<usize>,
    pub parents: Vec<Parent>,
    /// The other pool, if any, and the item type of each look-up.
    pub lookups: Vec<(Option<String>, usize)>,
    /// The slot of the collection that it has a row for each element or group of.
    pub each: Option<usize>,
    pub(crate) filter: Option<Expr>,
    pub(crate) drops: Vec<(String, Expr)>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) lets: Vec<Expr>,
    pub(crate) id: Typed,
    pub(crate) requires: Vec<(String, Expr)>,
    pub(crate) columns: Vec<Column>,
    pub(crate) keep: Option<Expr>,
    /// The condition, the group, the currency and the amount.
    pub(crate) balance: Option<[Expr; 4]>,
}

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    pub label: Label,
    pub text: String,
    pub value: Typed,
}

#[derive(Debug)]
pub struct Parent {
    pub row: usize,
    /// The parent comes from the same item, and its fate is this row's too.
    pub part_of: bool,
    pub(crate) id: Expr,
}

/// One target field, and where it comes from.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct MappingLine {
    pub object: String,
    pub field: String,
    pub kind: String,
    pub expression: String,
    pub source_fields: Vec<String>,
}

impl Model {
    pub fn raw(&self, name: &str) -> Option<usize> {
        self.raws.iter().position(|raw| raw.name == name)
    }

    pub fn item(&self, name: &str) -> Option<usize> {
        self.items.iter().position(|item| item.name == name)
    }

    pub fn row(&self, name: &str) -> Option<usize> {
        self.rows.iter().position(|row| row.name == name)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn mapping_table(&self) -> Vec<MappingLine> {
        let mut lines = Vec::new();
        for row in &self.rows {
            let id =
                self.tree.at(&["rows", &row.name, "id"]).and_then(|id| id.text().ok()).unwrap_or_default();
            let columns = row.columns.iter().map(|column| (&*column.name, &*column.text, &column.value));
            lines.extend([("id", id, &row.id)].into_iter().chain(columns).map(|(field, text, value)| {
                MappingLine {
                    object: row.name.clone(),
                    field: field.to_owned(),
                    kind: value.kind.to_string(),
                    expression: text.split_whitespace().collect::<Vec<_>>().join(" "),
                    source_fields: value.origins.clone(),
                }
            }));
        }
        lines
    }
}

impl RawType {
    /// The item types that it feeds.
    pub fn items(&self) -> impl Iterator<Item = usize> {
        self.feeds.iter().map(|feed| feed.item)
    }

    /// Whether the source's own time or counter, and not just arrival, decides which update wins.
    pub fn has_own_versions(&self) -> bool {
        self.version.is_some() || self.counter.is_some()
    }

    /// Whether it fills a collection of that item type, so that one item may take many of its rows.
    pub fn collects_into(&self, item_type: usize) -> bool {
        self.feeds.iter().any(|feed| feed.item == item_type && !feed.collects.is_empty())
    }

    /// The item type and slot of each snapshot that holds its rows as they are. The first is their home.
    pub fn snapshots(&self) -> impl Iterator<Item = (usize, usize)> {
        let always = self.feeds.iter().filter(|feed| feed.change.when.is_none());
        always.chain(self.feeds.iter().filter(|feed| feed.change.when.is_some())).flat_map(|feed| {
            let whole = feed.collects.iter().filter(|collect| collect.snapshot && collect.copy == Some(0));
            whole.map(|collect| (feed.item, collect.slot))
        })
    }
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

impl RowType {
    /// The names and types of its fields, without `id`.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Type)> {
        self.columns.iter().map(|column| (column.name.as_str(), &column.value.kind))
    }

    pub fn has_balance(&self) -> bool {
        self.balance.is_some()
    }

    /// Which of its parents it is a part of.
    pub fn whole(&self) -> Option<usize> {
        self.parents.iter().position(|parent| parent.part_of)
    }
}
