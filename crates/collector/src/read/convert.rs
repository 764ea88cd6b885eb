//! OData's cells as the model's values. What cannot be read becomes a bad value that names its field.

use duebridge_model::{RawField, RawKind, Record, Type, Value};
use duebridge_odata::{Cell, Row, read_date, read_decimal, read_timestamp};

/// For each slot of a record, its field's place in a row.
pub(crate) struct Converter<'a>(Vec<Option<Slot<'a>>>);

struct Slot<'a> {
    index: usize,
    field: &'a RawField,
    nested: Option<Converter<'a>>,
}

impl<'a> Converter<'a> {
    pub(crate) fn new(fields: &'a [RawField]) -> Self {
        let slot = |slot| {
            let (index, field) = fields.iter().enumerate().find(|(_, field)| field.slot == slot)?;
            let nested =
                if let RawKind::Nested { fields, .. } = &field.kind { Some(Self::new(fields)) } else { None };
            Some(Slot { index, field, nested })
        };
        Self((0..fields.iter().map(|field| field.slot + 1).max().unwrap_or(0)).map(slot).collect())
    }

    pub(crate) fn record(&self, row: &Row<'_>) -> Record {
        self.0
            .iter()
            .map(|slot| slot.as_ref().map_or(Value::Absent, |slot| slot.value(row.cell(slot.index))))
            .collect()
    }
}

impl Slot<'_> {
    #[inline]
    fn value(&self, cell: Cell<'_>) -> Value {
        match (cell, &self.field.kind, &self.nested) {
            (Cell::Text(text), RawKind::Scalar(Type::Text), _) if text.is_empty() => Value::text(""),
            (Cell::Text(text), RawKind::Scalar(Type::Text), _) => Value::text(&text),
            (Cell::Null, ..) => Value::Null,
            (Cell::Text(text), RawKind::Scalar(kind), _) => self.parse(&text, kind),
            (Cell::Number(text), RawKind::Scalar(kind), _) => self.parse(text, kind),
            (Cell::Boolean(value), RawKind::Scalar(Type::Boolean), _) => Value::Boolean(value),
            (Cell::Rows(rows), _, Some(nested)) => {
                Value::List(rows.map(|row| Value::Record(nested.record(&row))).collect())
            }
            (Cell::Missing, ..) => self.bad("is missing from SAP's row"),
            _ => self.bad("has another type in SAP than in the variant"),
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
        Value::bad(&format!("the field {} {why}", self.field.from))
    }
}
