//! `[constants]` and `[tables]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::section::Section;
use crate::error::Checked;
use crate::expr::{Globals, Table};
use crate::tree::{Content, Node};
use crate::{Type, Value, money};

pub(super) fn compile(top: &Section<'_>) -> Checked<Globals> {
    let mut globals = Globals::default();
    for (name, node) in top.read("constants", Node::names)?.unwrap_or_default() {
        let mut kind = Type::Any;
        globals.constants.insert(name.to_owned(), (literal(node, &mut kind)?, kind));
    }
    for (name, node) in top.named("tables")? {
        let section = node.section(&["default", "entries"])?;
        let (mut kind, mut entries) = (Type::Any, BTreeMap::new());
        for (key, entry) in section.required("entries")?.table()? {
            entries.insert(key.into(), literal(entry, &mut kind)?);
        }
        let default = section.read("default", |node| literal(node, &mut kind))?;
        globals
            .tables
            .insert(name.to_owned(), Arc::new(Table { name: name.to_owned(), entries, default, kind }));
    }
    Ok(globals)
}

/// The value, which must go with the `common` type of those before it.
pub(super) fn literal(node: &Node, common: &mut Type) -> Checked<Value> {
    let (value, kind) = match &node.content {
        Content::Text(text, _) => (Value::text(text), Type::Text),
        Content::Integer(number) => (Value::Integer(*number), Type::Integer),
        Content::Boolean(value) => (Value::Boolean(*value), Type::Boolean),
        Content::Decimal(text) => {
            let number =
                money::parse(text).ok_or_else(|| node.span.fault("write a plain decimal, as in 12.50"));
            (Value::Decimal(number?), Type::Decimal)
        }
        Content::Date(text) => match (text.parse(), text.parse()) {
            (Ok(time), _) => (Value::Timestamp(time), Type::Timestamp),
            (_, Ok(date)) if text.len() == 10 => (Value::Date(date), Type::Date),
            _ => return Err(node.span.fault("write a date, or a time with its offset")),
        },
        Content::List(nodes) => {
            let mut element = Type::Any;
            let values = nodes.iter().map(|node| literal(node, &mut element)).collect::<Checked<_>>()?;
            (Value::List(values), Type::list(element))
        }
        Content::Table(_) => {
            return Err(node.span.fault("this must be a value or a list; a table goes under `tables`"));
        }
    };
    *common = common
        .unify(&kind)
        .ok_or_else(|| node.span.fault(format!("this is {kind}, the others are {common}")))?;
    Ok(value)
}
