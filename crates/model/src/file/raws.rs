//! `[raw.*]`: what sources send.

use std::sync::Arc;

use super::odata;
use super::section::{Section, field_of};
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::tree::{Content, Node};
use crate::types::Member;
use crate::{
    ItemType, ItemTypeId, Layout, Need, RawField, RawKind, RawType, RawTypeId, ReadWhole, RecordType, Type,
    TypeList,
};

const FIELD_SETTINGS: [&str; 9] =
    ["type", "fields", "from", "pad", "missing", "format", "decimal_mark", "optional", "unused"];

pub(super) fn compile(
    node: &Node,
    globals: &Globals,
    layout: &mut Layout,
) -> Checked<TypeList<RawTypeId, RawType>> {
    let compile_one = |(name, node): (&str, &Node)| {
        let section = node.section(&[
            "fields",
            "odata",
            "idoc",
            "debtor",
            "only_with",
            "version",
            "counter",
            "optional",
            "unused",
        ])?;
        let (fields, record) = fields(section.required("fields")?, &format!("raw.{name}"), layout)?;
        let mut scope = Scope::new(globals, &record);
        let need = need(&section)?;
        let odata = section.read("odata", |node| odata::compile(node, &fields))?;
        if let Some(optional) =
            section.get("optional").filter(|_| matches!(need, Need::Expected | Need::Optional))
            && (need == Need::Optional
                || odata.as_ref().is_none_or(|odata| odata.read_whole != ReadWhole::Always))
        {
            return Err(optional.span.fault(
                "a source takes only `optional = \"unknown\"`, and only with `read_whole = \"always\"`",
            ));
        }
        Ok(RawType {
            name: name.to_owned(),
            idoc: section.flag("idoc")?,
            odata: odata.filter(|_| need != Need::Unused),
            need,
            debtor: section.read("debtor", |node| field_of(node, &fields, &[Type::Text]))?,
            version: section
                .read("version", |node| Ok(node.expression(&mut scope, &Type::Timestamp)?.expr))?,
            counter: section.read("counter", |node| Ok(node.scalar(&mut scope)?.expr))?,
            fields,
            record,
            only_with: None,
            feeds: Vec::new(),
        })
    };
    node.named()?.into_iter().map(compile_one).collect()
}

/// Resolves each `only_with`, which names a collection of an item type.
pub(super) fn find_only_with(
    node: &Node,
    raws: &mut TypeList<RawTypeId, RawType>,
    items: &TypeList<ItemTypeId, ItemType>,
) -> Checked<()> {
    let mut collections = Vec::new();
    for (id, item) in items.ids().map(|id| (id, &items[id])).filter(|(_, item)| item.key_length() == 1) {
        let members =
            item.fields.members.iter().filter(|member| item.collection_slots.contains(&member.slot));
        collections
            .extend(members.map(|member| (format!("{}.{}", item.name, member.name), (id, member.slot))));
    }
    for id in raws.ids().collect::<Vec<_>>() {
        let Some(setting) = node.at(&[&raws[id].name, "only_with"]) else { continue };
        if raws[id].need == Need::Unused {
            continue;
        }
        if raws[id].debtor.is_none_or(|debtor| raws[id].key_fields() != [debtor]) {
            return Err(setting.span.fault("this needs a source whose key is its `debtor` and nothing else"));
        }
        let picked = setting.pick("collection", collections.iter().map(|(name, _)| &**name))?;
        let (item, slot) = collections[picked].1;
        // If the source that fills the collection is unused, nothing tells a debtor from a stranger.
        let is_filled = raws.iter().any(|raw| raw.need != Need::Unused && raw.collects_into(item));
        raws[id].only_with = is_filled.then_some((item, slot));
    }
    Ok(())
}

fn fields(node: &Node, path: &str, layout: &mut Layout) -> Checked<(Vec<RawField>, Arc<RecordType>)> {
    let (mut all, mut members) = (Vec::<RawField>::new(), Vec::new());
    for (name, node) in node.named()? {
        let (kind, raw_kind) = match node.at(&["fields"]) {
            Some(nested) => {
                let (fields, record) = fields(nested, &format!("{path}.{name}"), layout)?;
                if let Some(field) = fields.iter().find(|field| field.need != Need::Required) {
                    let span = nested.at(&[&field.name]).map_or(nested.span, |node| node.key_span);
                    return Err(
                        span.fault("a nested field cannot be optional or unused; take it out with `= false`")
                    );
                }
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

/// What `unused` and `optional` say of a source or a field.
fn need(section: &Section<'_>) -> Checked<Need> {
    let optional = section.read("optional", |node| match &node.content {
        Content::Boolean(false) => Ok(Need::Required),
        Content::Boolean(true) => Ok(Need::Optional),
        Content::Text(text, _) if text == "unknown" => Ok(Need::Expected),
        _ => Err(node.span.fault("this must be true, false or \"unknown\"")),
    })?;
    Ok(if section.flag("unused")? { Need::Unused } else { optional.unwrap_or(Need::Required) })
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
        need: Need::Required,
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
        field.need = need(&section)?;
        field.pad = section.read("pad", |node| node.integer_within(1, 100))?.map(|width| width as usize);
        field.missing_clears =
            section.read("missing", |node| Ok(node.pick("choice", ["keep", "clear"].into_iter())? == 1))?;
        field.format = section.read("format", Node::text)?.map(str::to_owned);
        field.decimal_mark = section
            .read("decimal_mark", |node| Ok(['.', ','][node.pick("mark", [".", ","].into_iter())?]))?;
    }
    Ok(field)
}
