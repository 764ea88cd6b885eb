//! `[raw.*]`: what sources send.

use std::sync::Arc;

use super::odata;
use super::section::field_of;
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::tree::{Content, Node};
use crate::types::Member;
use crate::{Layout, RawField, RawKind, RawType, RawTypeId, RecordType, Type, TypeList};

const FIELD_SETTINGS: [&str; 7] = ["type", "fields", "from", "pad", "missing", "format", "decimal_mark"];

pub(super) fn compile(
    node: &Node,
    globals: &Globals,
    layout: &mut Layout,
) -> Checked<TypeList<RawTypeId, RawType>> {
    let compile_one = |(name, node): (&str, &Node)| {
        let section = node.section(&["fields", "odata", "idoc", "debtor", "version", "counter"])?;
        let (fields, record) = fields(section.required("fields")?, &format!("raw.{name}"), layout)?;
        let mut scope = Scope::new(globals, &record);
        Ok(RawType {
            name: name.to_owned(),
            idoc: section.flag("idoc")?,
            odata: section.read("odata", |node| odata::compile(node, &fields))?,
            debtor: section.read("debtor", |node| field_of(node, &fields, &[Type::Text]))?,
            version: section
                .read("version", |node| Ok(node.expression(&mut scope, &Type::Timestamp)?.expr))?,
            counter: section.read("counter", |node| Ok(node.scalar(&mut scope)?.expr))?,
            fields,
            record,
            feeds: Vec::new(),
        })
    };
    node.named()?.into_iter().map(compile_one).collect()
}

fn fields(node: &Node, path: &str, layout: &mut Layout) -> Checked<(Vec<RawField>, Arc<RecordType>)> {
    let (mut all, mut members) = (Vec::<RawField>::new(), Vec::new());
    for (name, node) in node.named()? {
        let (kind, raw_kind) = match node.at(&["fields"]) {
            Some(nested) => {
                let (fields, record) = fields(nested, &format!("{path}.{name}"), layout)?;
                let width = record.width();
                (Type::list(Type::Record(record)), RawKind::Nested { fields, width })
            }
            None => {
                let kind = match node.content {
                    Content::Table(_) => scalar_type(node.section(&FIELD_SETTINGS)?.required("type")?)?,
                    _ => scalar_type(node)?,
                };
                (kind.clone(), RawKind::Scalar(kind))
            }
        };
        let slot = layout.slot(path, name, &kind.signature().unwrap_or_default());
        let field = settings(node, name, slot, raw_kind)?;
        if all.iter().any(|other| other.from == field.from) {
            return Err(node
                .key_span
                .fault(format!("another field is read from `{}` already; use that one", field.from)));
        }
        members.push(Member { name: name.to_owned(), slot, kind, origins: vec![field.from.clone()] });
        all.push(field);
    }
    Ok((all, Arc::new(RecordType { path: Some(path.to_owned()), members })))
}

pub(super) fn scalar_type(node: &Node) -> Checked<Type> {
    let name = node.text()?;
    Type::scalar(name).ok_or_else(|| node.span.unknown("type", name, Type::scalar_names()))
}

fn settings(node: &Node, name: &str, slot: usize, kind: RawKind) -> Checked<RawField> {
    let name = name.to_owned();
    let mut field = RawField {
        from: name.clone(),
        name,
        slot,
        kind,
        pad: None,
        missing_clears: None,
        format: None,
        decimal_mark: None,
    };
    if let Content::Table(_) = node.content {
        let section = node.section(&FIELD_SETTINGS)?;
        let only_for = [
            ("pad", Type::Text, Type::Text),
            ("format", Type::Date, Type::Timestamp),
            ("decimal_mark", Type::Decimal, Type::Integer),
        ];
        for (setting, usual, also) in only_for {
            if let Some(node) = section.get(setting)
                && !matches!(&field.kind, RawKind::Scalar(kind) if *kind == usual || *kind == also)
            {
                return Err(node.key_span.fault(format!("`{setting}` is for a {usual} field; remove it")));
            }
        }
        if let Some(from) = section.get("from") {
            field.from = from.text()?.to_owned();
            if !(1..=255).contains(&field.from.len()) {
                return Err(from.span.fault("give the source's name for this field, in up to 255 bytes"));
            }
        }
        field.pad = section.read("pad", |node| node.integer_within(1, 100))?.map(|width| width as usize);
        field.missing_clears =
            section.read("missing", |node| Ok(node.pick("choice", ["keep", "clear"].into_iter())? == 1))?;
        field.format = section.read("format", Node::text)?.map(str::to_owned);
        field.decimal_mark = section
            .read("decimal_mark", |node| Ok(['.', ','][node.pick("mark", [".", ","].into_iter())?]))?;
    }
    Ok(field)
}
