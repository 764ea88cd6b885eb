//! `[items.*]`: canonical types.

use super::feeds::ItemBuilder;
use super::raws::scalar_type;
use super::section::{check_name, field_of, id_of};
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::tree::Node;
use crate::{ItemType, ItemTypeId, Layout, RawType, RawTypeId, ReadWhole, Reread, Type, TypeId, TypeList};

/// No name in a model file has a hyphen, so none clashes with a mirror's.
const MIRROR_PREFIX: &str = "mirror-";

pub(super) fn compile(
    node: &Node,
    raw_nodes: &Node,
    raws: &mut TypeList<RawTypeId, RawType>,
    globals: &Globals,
    layout: &mut Layout,
) -> Checked<TypeList<ItemTypeId, ItemType>> {
    let mut items = TypeList::default();
    let mirrors = mirrors(node, raws)?;
    let mirrors = mirrors.iter().map(|(name, node)| (name.as_str(), node));
    for (name, node) in mirrors.chain(node.named()?) {
        let is_mirror = name.starts_with(MIRROR_PREFIX);
        let section = node.section(&["key", "attributes", "from", "complete", "reread"])?;
        let mut builder = ItemBuilder::new(name, layout);
        let mut key_slots = Vec::new();
        for part in section.required("key")?.list() {
            key_slots.push(builder.key_part(check_name(part.text()?, part.span)?, part.span)?);
        }
        for (name, kind) in section.named("attributes")? {
            builder.attribute(name, scalar_type(kind)?, kind.span)?;
        }
        for (feed_name, node) in section.required("from")?.named()? {
            let feed = node.section(&[
                "raw", "each", "let", "when", "key", "delete", "copy", "set", "collect", "retract",
            ])?;
            let (raw_name, span) = match feed.get("raw") {
                Some(raw) => (raw.text()?, raw.span),
                None => (feed_name, node.key_span),
            };
            let raw = id_of(raw_name, span, "raw type", raws, |raw| &raw.name)?;
            let mut feed = builder.feed(
                &feed,
                ItemTypeId::at(items.len()),
                &raws[raw].record,
                raw_nodes.at(&[raw_name, "odata", "key"]),
                globals,
            )?;
            let source = raws[raw].odata.as_ref();
            if feed.retract
                && source.is_some_and(|odata| !odata.whole_documents && odata.read_whole == ReadWhole::Never)
            {
                return Err(span.fault("`retract` needs a source with `whole_documents` or `read_whole`"));
            }
            feed.retract |= !is_mirror && raws[raw].read_whole() != ReadWhole::Never;
            raws[raw].feeds.push(feed);
        }
        let (fields, collection_slots) = builder.finish(node.key_span)?;
        let mut scope = Scope::new(globals, &fields);
        let complete = section.named_conditions("complete", &mut scope)?;
        let rereads = section.named("reread")?.into_iter().map(|(_, node)| reread(node, raws, &mut scope));
        let rereads = rereads.collect::<Checked<_>>()?;
        let (name, width) = (name.to_owned(), fields.width());
        items.push(ItemType {
            name,
            fields,
            rereads,
            is_mirror,
            width,
            key_slots,
            collection_slots,
            complete,
        });
    }
    Ok(items)
}

/// For each source that is read whole, an item type that holds its rows by their key. With it, a run can tell
/// which rows are gone, and what they had given.
fn mirrors(items: &Node, raws: &TypeList<RawTypeId, RawType>) -> Checked<Vec<(String, Node)>> {
    let mirror = |raw: &RawType| {
        let key = raw.odata.iter().flat_map(|odata| &odata.key);
        let names: Vec<&str> = key.map(|&field| raw.fields[field].name.as_str()).collect();
        let parts: Vec<String> = (0..names.len()).map(|part| format!("key{part}")).collect();
        let text = format!(
            "key = {parts:?}\n[from.{}]\nkey = {names:?}\ncollect.rows = {{ key = ['0'], snapshot = true, copy = true }}",
            raw.name
        );
        Ok((format!("{MIRROR_PREFIX}{}", raw.name), Node::parse(items.span.file, &text)?))
    };
    raws.iter().filter(|raw| raw.read_whole() != ReadWhole::Never).map(mirror).collect()
}

fn reread(node: &Node, raws: &TypeList<RawTypeId, RawType>, scope: &mut Scope<'_>) -> Checked<Reread> {
    let section = node.section(&["raw", "field", "values", "first_read"])?;
    let name = section.required("raw")?;
    let raw = id_of(name.text()?, name.span, "raw type", raws, |raw| &raw.name)?;
    if !raws[raw].odata.as_ref().is_some_and(|odata| odata.whole_documents) {
        return Err(name.span.fault("only a source with `whole_documents` can be read again"));
    }
    Ok(Reread {
        raw,
        field: field_of(section.required("field")?, &raws[raw].fields, &[Type::Text])?,
        first_read: section.flag("first_read")?,
        values: section.required("values")?.expression(scope, &Type::list(Type::Text))?.expr,
    })
}
