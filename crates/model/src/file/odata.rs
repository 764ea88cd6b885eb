//! `[raw.*.odata]`: where and how a raw type is read.

use super::section::{field_of, index_of};
use crate::error::Checked;
use crate::tree::Node;
use crate::{OData, Paging, RawField, RawKind, RawType, RawTypeId, Reconcile, Type, TypeList};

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
            cleared_days: section.read("cleared_days", |node| node.integer_within(0, 36_500))?.unwrap_or(90),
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
pub(super) fn check_documents(node: &Node, raws: &TypeList<RawTypeId, RawType>) -> Checked<()> {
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
