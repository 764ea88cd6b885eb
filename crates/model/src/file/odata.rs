//! `[raw.*.odata]`: where and how a raw type is read.

use super::conditions;
use super::section::{Section, field_of, optional_field_of};
use crate::error::Checked;
use crate::tree::Node;
use crate::{
    Condition, Need, OData, Paging, RawField, RawKind, RawType, RawTypeId, ReadWhole, Reconcile, Test, Type,
    TypeList, Value,
};

pub(super) fn compile(node: &Node, fields: &[RawField]) -> Checked<OData> {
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
        "read_whole",
        "undated_changes",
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
    let (filter, conditions) = filter(&section, fields)?;
    let read_whole = section.read("read_whole", |node| {
        if whole_documents {
            return Err(node
                .key_span
                .fault("whole documents are compared by `reconcile`; remove `read_whole`"));
        }
        Ok([ReadWhole::Deep, ReadWhole::Always][node.pick("choice", ["deep", "always"].into_iter())?])
    })?;
    let undated_changes = section.flag("undated_changes")?;
    if undated_changes && whole_documents {
        let flag = section.required("undated_changes")?;
        return Err(flag
            .key_span
            .fault("whole documents are compared by `reconcile`; remove `undated_changes`"));
    }
    let paging = section.read("paging", |node| node.pick("paging", ["key", "skip", "link"].into_iter()))?;
    let reconcile = section.read("reconcile", |node| {
        if !whole_documents {
            return Err(node.key_span.fault("`reconcile` needs `whole_documents = true`"));
        }
        let section = node.section(&["status", "open", "cleared_on", "cleared_days", "reset"])?;
        Ok(Reconcile {
            status: field_of(section.required("status")?, fields, &[Type::Text])?,
            open: section.required("open")?.text()?.to_owned(),
            cleared_on: field_of(section.required("cleared_on")?, fields, &[Type::Date])?,
            cleared_days: section.read("cleared_days", |node| node.integer_within(0, 36_500))?.unwrap_or(90),
            reset: section.read("reset", |node| optional_field_of(node, fields, &[Type::Boolean]))?,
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
        conditions,
        read_whole: read_whole.unwrap_or(ReadWhole::Never),
        document: usize::from(whole_documents),
        paging: [Paging::Key, Paging::Skip, Paging::Link][paging.unwrap_or(0)],
        undated_changes,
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

/// The conditions that give a text field a list of values, and the others.
type Filters = (Vec<(usize, Vec<String>)>, Vec<Condition>);

fn filter(section: &Section<'_>, fields: &[RawField]) -> Checked<Filters> {
    let (mut texts, mut others) = Filters::default();
    let Some(node) = section.get("filter") else { return Ok((texts, others)) };
    for condition in conditions::compile(node, fields)? {
        let field = &fields[condition.field];
        match &condition.test {
            _ if field.need != Need::Required => {
                return Err(node.key_span.fault(format!(
                    "this filters by `{}`, which then cannot be optional or unused",
                    field.name
                )));
            }
            Test::OneOf(values) if matches!(values[0], Value::Text(_)) => {
                texts.push((condition.field, values.iter().map(|value| value.as_str().to_owned()).collect()));
            }
            _ => others.push(condition),
        }
    }
    Ok((texts, others))
}

/// Finds the key fields that name a document: those up to the last one that its item's key is made of.
pub(super) fn find_document_keys(node: &Node, raws: &mut TypeList<RawTypeId, RawType>) -> Checked<()> {
    for id in raws.ids() {
        let home = raws[id].snapshots().next().map(|(item, _)| item);
        let RawType { name, fields, feeds, odata, .. } = &mut raws[id];
        let Some(odata) = odata.as_mut().filter(|odata| odata.whole_documents) else { continue };
        let span = node.at(&[name, "odata", "whole_documents"]).map_or(node.span, |flag| flag.key_span);
        // Documents are compared with their stored rows, so these must be stored as they came.
        let feed = feeds.iter().find(|feed| Some(feed.item) == home).ok_or_else(|| {
            span.fault("an item must `collect` these rows with `snapshot = true` and `copy = true`")
        })?;
        let last = odata.key.iter().rposition(|&field| feed.change.key_fields.contains(&fields[field].from));
        odata.document = last.unwrap_or(0) + 1;
        let mut document = odata.key[..odata.document].iter().map(|&field| &fields[field]);
        if let Some(field) = document.find(|field| !matches!(field.kind, RawKind::Scalar(Type::Text))) {
            return Err(
                span.fault(format!("`{}` is a part of a document's key; give it the type text", field.name))
            );
        }
    }
    Ok(())
}
