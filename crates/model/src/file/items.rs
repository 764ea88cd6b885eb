//! `[items.*]`: canonical types.

use super::feeds::ItemBuilder;
use super::raws::scalar_type;
use super::section::{check_name, field_of, id_of};
use crate::error::Checked;
use crate::expr::{Globals, Scope};
use crate::tree::Node;
use crate::{ItemType, ItemTypeId, Layout, RawType, RawTypeId, Reread, Type, TypeId, TypeList};

pub(super) fn compile(
    node: &Node,
    raws: &mut TypeList<RawTypeId, RawType>,
    globals: &Globals,
    layout: &mut Layout,
) -> Checked<TypeList<ItemTypeId, ItemType>> {
    let mut items = TypeList::default();
    for (name, node) in node.named()? {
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
            let feed =
                node.section(&["raw", "each", "let", "when", "key", "delete", "copy", "set", "collect"])?;
            let (raw_name, span) = match feed.get("raw") {
                Some(raw) => (raw.text()?, raw.span),
                None => (feed_name, node.key_span),
            };
            let raw = id_of(raw_name, span, "raw type", raws, |raw| &raw.name)?;
            let feed = builder.feed(&feed, ItemTypeId::at(items.len()), &raws[raw].record, globals)?;
            raws[raw].feeds.push(feed);
        }
        let (fields, collection_slots) = builder.finish(node.key_span)?;
        let mut scope = Scope::new(globals, &fields);
        let complete = section.named_conditions("complete", &mut scope)?;
        let rereads = section.named("reread")?.into_iter().map(|(_, node)| reread(node, raws, &mut scope));
        let rereads = rereads.collect::<Checked<_>>()?;
        let (name, width) = (name.to_owned(), fields.width());
        items.push(ItemType { name, fields, rereads, width, key_slots, collection_slots, complete });
    }
    Ok(items)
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
