//! `[raw.*]`: what sources send, and where to read it.

use std::sync::Arc;

use super::section::index_of;
use super::tree::{Content, Node};
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::types::Member;
use crate::{Layout, OData, Paging, RawField, RawKind, RawType, Reconcile, RecordType, Type};

pub(super) fn compile(node: &Node, globals: &Globals, layout: &mut Layout) -> Checked<Vec<RawType>> {
    let compile_one = |(name, node): (&str, &Node)| {
        let section = node.section(&["fields", "odata", "idoc", "debtor", "version", "counter"])?;
        let (fields, record) = fields(section.required("fields")?, &format!("raw.{name}"), layout)?;
        let mut scope = Scope::new(globals, &record);
        Ok(RawType {
            name: name.to_owned(),
            idoc: section.flag("idoc")?,
            odata: section.read("odata", |node| odata(node, &fields))?,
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

const FIELD_SETTINGS: [&str; 7] = ["type", "fields", "from", "pad", "missing", "format", "decimal_mark"];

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
        field.pad = section.read("pad", |node| within(node, 1, 100))?.map(|width| width as usize);
        field.missing_clears =
            section.read("missing", |node| Ok(node.pick("choice", ["keep", "clear"].into_iter())? == 1))?;
        field.format = section.read("format", Node::text)?.map(str::to_owned);
        field.decimal_mark = section
            .read("decimal_mark", |node| Ok(['.', ','][node.pick("mark", [".", ","].into_iter())?]))?;
    }
    Ok(field)
}

fn within(node: &Node, least: i64, most: i64) -> Checked<i64> {
    let number = Some(node.integer()?).filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| node.span.fault(format!("this must be from {least} to {most}")))
}

/// The index of the field that `node` names, which must have one of the `allowed` types.
pub(super) fn field_of(node: &Node, fields: &[RawField], allowed: &[Type]) -> Checked<usize> {
    let index = node.pick("field", fields.iter().map(|field| &*field.name))?;
    match &fields[index].kind {
        RawKind::Scalar(kind) if allowed.contains(kind) => Ok(index),
        _ => Err(node.span.fault(format!("this must be a field of the type {}", allowed[0]))),
    }
}

fn odata(node: &Node, fields: &[RawField]) -> Checked<OData> {
    let section = node.section(&[
        "version",
        "service",
        "set",
        "key",
        "delta",
        "company_code",
        "filter",
        "paging",
        "whole_documents",
        "reconcile",
    ])?;
    let version = section.required("version")?;
    if !matches!(version.integer()?, 2 | 4) {
        return Err(version.span.fault("the OData version is 2 or 4"));
    }
    let whole_documents = section.flag("whole_documents")?;
    let scalars = [Type::Text, Type::Integer, Type::Decimal, Type::Date, Type::Timestamp, Type::Boolean];
    let several = |nodes: &[Node], allowed| {
        nodes.iter().map(|node| field_of(node, fields, allowed)).collect::<Checked<Vec<_>>>()
    };
    let key = section.required("key")?;
    match key.list().first() {
        None => return Err(key.span.fault("name at least one key field")),
        Some(first) if whole_documents => drop(field_of(first, fields, &[Type::Text])?),
        Some(_) => {}
    }
    let mut filter = Vec::new();
    for (name, texts) in section.named("filter")? {
        let field = index_of(name, texts.key_span, "field", fields.iter().map(|field| &*field.name))?;
        if texts.list().is_empty() || !matches!(fields[field].kind, RawKind::Scalar(Type::Text)) {
            return Err(texts.span.fault("a filter gives a text field one value or a list of them"));
        }
        filter.push((
            field,
            texts.list().iter().map(|text| Ok(text.text()?.to_owned())).collect::<Checked<_>>()?,
        ));
    }
    let paging = section.read("paging", |node| node.pick("paging", ["key", "skip", "link"].into_iter()))?;
    let reconcile = section.read("reconcile", |node| {
        if !whole_documents {
            return Err(node.key_span.fault("`reconcile` needs `whole_documents = true`"));
        }
        let section = node.section(&["status", "open", "cleared_on", "cleared_days"])?;
        Ok(Reconcile {
            status: field_of(section.required("status")?, fields, &[Type::Text])?,
            open: section.required("open")?.text()?.to_owned(),
            cleared_on: field_of(section.required("cleared_on")?, fields, &[Type::Date])?,
            cleared_days: section.read("cleared_days", |node| within(node, 0, 36_500))?.unwrap_or(90),
        })
    })?;
    Ok(OData {
        version: version.integer()? as u8,
        service: path(section.required("service")?, true)?,
        set: path(section.required("set")?, false)?,
        key: several(key.list(), &scalars)?,
        delta: several(section.list("delta"), &[Type::Date, Type::Timestamp])?,
        company_code: section.read("company_code", |node| field_of(node, fields, &[Type::Text]))?,
        filter,
        paging: [Paging::Key, Paging::Skip, Paging::Link][paging.unwrap_or(0)],
        whole_documents,
        reconcile,
    })
}

/// It is appended to `sap.base_url`, and must not lead SAP's credentials anywhere else.
fn path(node: &Node, is_service: bool) -> Checked<String> {
    let text = node.text()?;
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_-.~;=,()'".contains(&byte));
    if text.is_empty() || !plain || text.contains("..") || text.contains("//") {
        return Err(node
            .span
            .fault("this must be a plain path below `sap.base_url`, without a host or a query"));
    }
    if text.starts_with('/') != is_service {
        return Err(node.span.fault("`service` starts with `/`, and `set` does not"));
    }
    Ok(text.to_owned())
}

/// Documents are compared with their stored rows, so these must be stored as they came.
pub(super) fn check_documents(node: &Node, raws: &[RawType]) -> Checked<()> {
    for raw in raws.iter().filter(|raw| raw.snapshots().next().is_none()) {
        if let Some(flag) = node.at(&[&raw.name, "odata", "whole_documents"])
            && flag.boolean()?
        {
            return Err(flag
                .key_span
                .fault("an item must `collect` these rows with `snapshot = true` and `copy = true`"));
        }
    }
    Ok(())
}
