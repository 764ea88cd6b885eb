//! OData's cells as the model's values. What cannot be read becomes a bad value that names its field.

use std::collections::HashSet;

use duebridge_engine::source::Read;
use duebridge_engine::{ERASED, Error, Records, group};
use duebridge_model::{
    Mapper, RawField, RawKind, RawType, Record, Stamp, Type, Unreadable, Update, Value, field, unpad,
};

use super::query::is_omitted;
use crate::{Cell, Row, Rows, read_date, read_decimal, read_timestamp};

/// The rows of some pages as raw items.
pub(super) struct PageRecords<'a> {
    converter: Converter<'a>,
    pub parts: &'a [Rows],
}

impl<'a> PageRecords<'a> {
    pub(super) fn new(raw: &'a RawType, parts: &'a [Rows], lacking: &[String]) -> Self {
        Self { converter: Converter::new(&raw.fields, lacking), parts }
    }
}

impl Records for PageRecords<'_> {
    fn count(&self) -> usize {
        self.parts.iter().map(Rows::len).sum()
    }

    fn iter(&self) -> Box<dyn Iterator<Item = Record> + '_> {
        Box::new(self.parts.iter().flatten().map(|row| self.converter.record(&row)))
    }
}

pub(super) fn mapper(read: &Read) -> Mapper<'_> {
    Mapper::new(
        read.run.pool.model(),
        read.load,
        read.run.arrival.as_microsecond(),
        read.run.today,
        Unreadable::Store,
    )
}

/// What loading these pages would change, with one update for each item. `visit` sees each row with its own updates.
pub(super) fn grouped_updates(
    read: &Read,
    pages: &PageRecords<'_>,
    mut visit: impl FnMut(&[Value], &[Update]),
) -> Result<Vec<Update>, Error> {
    let raw = read.raw();
    let erased = erased_debtors(read, pages.parts)?;
    let is_erased = |record: &Record| {
        raw.debtor.is_some_and(|index| {
            erased.contains(unpad(field(record, raw.fields[index].slot).as_str().trim()))
        })
    };
    let mut mapper = mapper(read);
    let mut updates = Vec::new();
    for record in pages.iter().filter(|record| erased.is_empty() || !is_erased(record)) {
        let before = updates.len();
        // A row without a key is set aside when it is loaded.
        mapper.map(read.raw_type, &record, &Stamp::default(), &mut updates).ok();
        visit(&record, &updates[before..]);
    }
    group(&mut updates);
    Ok(updates)
}

pub(super) fn erased_debtors<'a>(read: &Read, parts: &'a [Rows]) -> Result<HashSet<&'a str>, Error> {
    let store = read.run.pool.store();
    let mut erased = HashSet::new();
    if let Some(debtor) = read.raw().debtor
        && !store.scan(ERASED, "", None, 1)?.is_empty()
    {
        let ids = parts.iter().flatten().filter_map(|row| row.text(debtor)).map(|id| unpad(id.trim()));
        let ids: Vec<&str> = ids.filter(|id| (1..=255).contains(&id.len()) && !id.contains('\0')).collect();
        store.get_many(ERASED, &ids, &mut |index, _| erased.extend([ids[index]]))?;
    }
    Ok(erased)
}

pub(super) struct Converter<'a> {
    width: usize,
    /// The place in a row and the slot of each text field.
    texts: Vec<(usize, usize)>,
    fields: Vec<Field<'a>>,
    /// The places of the fields that are no texts.
    others: Vec<usize>,
}

struct Field<'a> {
    of: &'a RawField,
    is_omitted: bool,
    nested: Option<Converter<'a>>,
}

/// Overwrites an absent value, which has nothing to drop. Without a drop the new value is made in its place; one
/// that is made elsewhere and then moved stalls the processor.
#[inline(always)]
fn fill(empty: &mut Value, value: Value) {
    std::mem::forget(std::mem::replace(empty, value));
}

impl<'a> Converter<'a> {
    pub(super) fn new(fields: &'a [RawField], lacking: &[String]) -> Self {
        let is_text = |&index: &usize| matches!(fields[index].kind, RawKind::Scalar(Type::Text));
        let (texts, others): (Vec<usize>, _) = (0..fields.len()).partition(is_text);
        let field = |of: &'a RawField| Field {
            of,
            is_omitted: is_omitted(of, lacking),
            nested: if let RawKind::Nested { fields, .. } = &of.kind {
                Some(Self::new(fields, &[]))
            } else {
                None
            },
        };
        Self {
            width: fields.iter().map(|field| field.slot + 1).max().unwrap_or(0),
            texts: texts.into_iter().map(|index| (index, fields[index].slot)).collect(),
            fields: fields.iter().map(field).collect(),
            others,
        }
    }

    pub(super) fn record(&self, row: &Row<'_>) -> Record {
        let mut record: Record = (0..self.width).map(|_| Value::Absent).collect();
        let values = Record::make_mut(&mut record);
        for &(index, slot) in &self.texts {
            match row.plain_text(index) {
                Some(text) => fill(&mut values[slot], Value::text(text)),
                None => self.fields[index].convert(row, index, values),
            }
        }
        self.others.iter().for_each(|&index| self.fields[index].convert(row, index, values));
        record
    }
}

impl Field<'_> {
    #[inline(never)]
    fn convert(&self, row: &Row<'_>, index: usize, values: &mut [Value]) {
        let place = &mut values[self.of.slot];
        match (row.cell(index), &self.of.kind, &self.nested) {
            (Cell::Null, ..) => fill(place, Value::Null),
            (Cell::Text(text), RawKind::Scalar(Type::Date), _) if let Ok(Some(date)) = read_date(text) => {
                fill(place, Value::Date(date));
            }
            (Cell::Text(text) | Cell::Number(text), RawKind::Scalar(kind), _) => {
                *place = self.parse(text, kind)
            }
            (Cell::Boolean(value), RawKind::Scalar(Type::Boolean), _) => fill(place, Value::Boolean(value)),
            (Cell::Rows(rows), _, Some(nested)) => {
                *place = Value::List(rows.map(|row| Value::Record(nested.record(&row))).collect());
            }
            (Cell::Missing, ..) if self.is_omitted => fill(place, Value::Null),
            (Cell::Missing, ..) => *place = self.bad("is missing from SAP's row"),
            _ => *place = self.bad("has another type in SAP than in the variant"),
        }
    }

    fn parse(&self, text: &str, kind: &Type) -> Value {
        let read = match kind {
            Type::Date => read_date(text).map(|date| date.map(Value::Date)),
            Type::Timestamp => read_timestamp(text).map(|time| time.map(Value::Timestamp)),
            Type::Decimal => read_decimal(text).map(|number| number.map(Value::Decimal)),
            Type::Integer if text.trim().is_empty() => Ok(None),
            Type::Integer => {
                return text.trim().parse().map_or_else(|_| self.bad("is no whole number"), Value::Integer);
            }
            Type::Boolean => match text.trim() {
                "X" | "x" | "true" | "1" => Ok(Some(Value::Boolean(true))),
                "" | "false" | "0" => Ok(Some(Value::Boolean(false))),
                _ => return self.bad("is neither true nor false"),
            },
            _ => Ok(Some(Value::text(text))),
        };
        read.map_or_else(|error| self.bad(&error.to_string()), |value| value.unwrap_or(Value::Null))
    }

    #[cold]
    fn bad(&self, why: &str) -> Value {
        Value::bad(&format!("the field {} {why}", self.of.from))
    }
}
