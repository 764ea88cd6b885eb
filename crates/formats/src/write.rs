//! A raw item in the form of a JSON load.

use duebridge_model::{RawField, RawKind, Type, Value, field};
use serde_json::{Map, Value as Json};

pub fn to_json(record: &[Value], fields: &[RawField]) -> Map<String, Json> {
    let entry = |raw: &RawField| {
        let value = match (field(record, raw.slot), &raw.kind) {
            (Value::Absent, _) => return None,
            (value, RawKind::Scalar(kind)) => value.to_json(kind),
            (Value::List(rows), RawKind::Nested { fields, .. }) => {
                rows.iter().map(|row| Json::Object(to_json(row.parts(), fields))).collect()
            }
            (value, _) => value.to_json(&Type::Any),
        };
        Some((raw.from.clone(), value))
    };
    fields.iter().filter_map(entry).collect()
}
