//! Reads an example's loads, and composes them.

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::civil::Date;

use crate::error::Checked;
use crate::file::section::{id_of, index_of};
use crate::tree::{Content, Node};
use crate::{
    Item, ItemTypeId, Mapper, Model, Need, RawField, RawKind, RawTypeId, ReadWhole, Record, Stamp, Type,
    Unreadable, Update, Value, Version, money, retract,
};

/// In place of a value, this clears it, as it does in a file's cell.
const CLEAR: &str = "<clear>";
const IDOC_KEEP: &str = "/";

/// What an example's loads leave behind.
pub(super) struct Composed {
    pub today: Date,
    /// By item type and key.
    pub items: BTreeMap<(ItemTypeId, CompactString), Item>,
    pub set_aside: Vec<String>,
    /// The sources for which `readable` is false.
    pub unreadable: Vec<RawTypeId>,
}

pub(super) fn date(node: &Node) -> Checked<Date> {
    written(node)?.parse().map_err(|_| node.span.fault("write a date, as in 2026-03-31"))
}

/// A single value as the file has it.
pub(super) fn written(node: &Node) -> Checked<String> {
    match &node.content {
        Content::Text(text, _) | Content::Decimal(text) | Content::Date(text) => Ok(text.clone()),
        Content::Integer(number) => Ok(number.to_string()),
        Content::Boolean(value) => Ok(value.to_string()),
        Content::List(_) | Content::Table(_) => Err(node.span.fault("this must be a single value")),
    }
}

pub(super) fn compose(
    model: &Model,
    loads: &Node,
    defaults: Option<&Node>,
    today: Date,
) -> Checked<Composed> {
    let raw_type = |name, node: &Node| id_of(name, node.key_span, "raw type", &model.raws, |raw| &raw.name);
    for (name, node) in defaults.map(Node::table).transpose()?.into_iter().flatten() {
        raw_type(name, node)?;
    }
    let mut state = Composed { today, items: BTreeMap::new(), set_aside: Vec::new(), unreadable: Vec::new() };
    let noon = today.duration_since(Date::constant(1970, 1, 1)).as_secs() + 12 * 3600;
    // As in the collector, each raw type's rows are a load of their own.
    let tables = loads.list().iter().map(Node::table).collect::<Checked<Vec<_>>>()?;
    for ((name, rows), load) in tables.into_iter().flatten().zip(1..) {
        let index = raw_type(name, rows)?;
        let raw = &model.raws[index];
        if raw.need == Need::Unused {
            continue;
        }
        let unreadable = if raw.odata.is_some() { Unreadable::Store } else { Unreadable::SetAside };
        let mut mapper = Mapper::new(model, load, noon * 1_000_000, today, unreadable);
        let mut updates = Vec::new();
        for row in rows.list() {
            let defaults = defaults.and_then(|defaults| defaults.at(&[name]));
            let record = record(row, defaults, &raw.fields, raw.record.width(), raw.idoc)?;
            if let Err(reason) = mapper.map(index, &record, &Stamp::default(), &mut updates) {
                state.set_aside.push(format!("{name}: {reason}"));
            }
        }
        let home = raw.retracts_from();
        let homes =
            state.items.iter().filter(|((item_type, _), _)| home.is_some_and(|(home, _)| home == *item_type));
        let before: Vec<_> = homes.map(|(key, item)| (key.clone(), item.clone())).collect();
        if raw.read_whole() == ReadWhole::Always {
            // The load is all that the source has, so every earlier row is gone unless it comes again.
            let version = Version { time: noon * 1_000_000, load, ..Version::default() };
            let gone = before.iter().map(|((item_type, key), _)| Update {
                item_type: *item_type,
                key: key.clone(),
                change: Item::tombstone(version.clone()),
            });
            updates.extend(gone);
        }
        merge(&mut state, &mut updates);
        for ((key, old), (_, slot)) in before.iter().zip(home.iter().cycle()) {
            if !state.items[key].same_values(old) {
                retract(model, raw, *slot, [old, &state.items[key]], today, &mut updates);
            }
        }
        merge(&mut state, &mut updates);
    }
    Ok(state)
}

fn merge(state: &mut Composed, updates: &mut Vec<Update>) {
    for update in updates.drain(..) {
        state.items.entry((update.item_type, update.key)).or_default().merge(update.change);
    }
}

fn record(
    row: &Node,
    defaults: Option<&Node>,
    fields: &[RawField],
    width: usize,
    idoc: bool,
) -> Checked<Record> {
    let mut values = vec![Value::Absent; width];
    for field in fields {
        if field.missing_clears.unwrap_or(idoc && matches!(field.kind, RawKind::Scalar(_))) {
            values[field.slot] = Value::Null;
        }
    }
    for (name, node) in defaults.map(Node::table).transpose()?.into_iter().flatten().chain(row.table()?) {
        let field = &fields[index_of(name, node.key_span, "field", fields.iter().map(|field| &*field.name))?];
        values[field.slot] = match &field.kind {
            _ if field.need == Need::Unused => Value::Null,
            RawKind::Nested { fields, width } => {
                let element = |row| record(row, None, fields, *width, idoc).map(Value::Record);
                Value::List(node.list().iter().map(element).collect::<Checked<_>>()?)
            }
            // Unquoted, a number would lose its zeros.
            RawKind::Scalar(Type::Text) => scalar(node.text()?, &Type::Text, name, idoc),
            RawKind::Scalar(kind) => scalar(&written(node)?, kind, name, idoc),
        };
    }
    Ok(values.into())
}

fn scalar(text: &str, kind: &Type, name: &str, idoc: bool) -> Value {
    let value = match kind {
        _ if idoc && text == IDOC_KEEP => Some(Value::Absent),
        _ if text == CLEAR => Some(Value::Null),
        Type::Text => Some(Value::text(text)),
        _ if text.is_empty() => Some(Value::Null),
        Type::Integer => text.parse().ok().map(Value::Integer),
        Type::Decimal => money::parse(text).map(Value::Decimal),
        Type::Date => text.parse().ok().map(Value::Date),
        Type::Timestamp => text.parse().ok().map(Value::Timestamp),
        _ => text.parse().ok().map(Value::Boolean),
    };
    value.unwrap_or_else(|| Value::bad(&format!("`{name}` is no {kind}")))
}
