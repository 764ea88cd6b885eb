//! `[items.*]`: canonical types, and the feeds that fill them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::raws::{field_of, scalar_type};
use super::section::{Section, check_name, index_of};
use super::tree::Node;
use crate::error::{Checked, Span};
use crate::expr::{COPY_STEPS, Expr, Globals, Scope, Typed};
use crate::model::{Change, Collect, Feed};
use crate::types::Member;
use crate::{ItemType, Layout, RawType, RecordType, Reread, Type};

const MAX_KEY_PARTS: usize = 16;
const MAX_ATTRIBUTES: usize = 2000;

/// A stored record type while its feeds are read. Its fields take their types from what is put into them.
struct Draft {
    path: String,
    members: Vec<Member>,
}

impl Draft {
    fn add(
        &mut self,
        name: &str,
        kind: Type,
        origins: &[String],
        span: Span,
        layout: &mut Layout,
    ) -> Checked<usize> {
        if let Some(member) = self.members.iter_mut().find(|member| member.name == name) {
            if !kind.fits(&member.kind) {
                return Err(span.fault(format!("this is {kind}, but `{name}` is {} elsewhere; convert it, or declare the type under `attributes`", member.kind)));
            }
            member.origins.extend_from_slice(origins);
            return Ok(member.slot);
        }
        if self.members.len() == MAX_ATTRIBUTES {
            return Err(
                span.fault("an item or element may have 2,000 attributes; leave out those that are not used")
            );
        }
        let unclear =
            || span.fault(format!("`{name}` has no type that can be stored; declare one under `attributes`"));
        let slot = layout.slot(&self.path, name, &kind.signature().ok_or_else(unclear)?);
        self.members.push(Member { name: name.to_owned(), slot, kind, origins: origins.to_vec() });
        Ok(slot)
    }

    fn finish(self) -> Arc<RecordType> {
        Arc::new(RecordType { path: Some(self.path), members: self.members })
    }
}

/// A collection's slot and its elements' type: a draft, or that of the raw record which it copies.
type Collections = BTreeMap<String, (usize, Result<Draft, Arc<RecordType>>)>;

struct Builder<'a> {
    layout: &'a mut Layout,
    item: Draft,
    key: Vec<String>,
    collections: Collections,
}

pub(super) fn compile(
    node: &Node,
    raws: &mut [RawType],
    globals: &Globals,
    layout: &mut Layout,
) -> Checked<Vec<ItemType>> {
    let mut items = Vec::new();
    for (name, node) in node.named()? {
        let section = node.section(&["key", "attributes", "from", "complete", "reread"])?;
        let item = Draft { path: format!("items.{name}"), members: Vec::new() };
        let mut builder = Builder { layout, item, key: Vec::new(), collections: Collections::new() };
        let mut key_slots = Vec::new();
        for part in section.required("key")?.list() {
            let name = check_name(part.text()?, part.span)?;
            if builder.key.len() == MAX_KEY_PARTS || builder.key.iter().any(|known| known == name) {
                return Err(part
                    .span
                    .fault(format!("a key has up to {MAX_KEY_PARTS} parts, each with its own name")));
            }
            key_slots.push(builder.item.add(name, Type::Text, &[], part.span, builder.layout)?);
            builder.key.push(name.to_owned());
        }
        for (name, kind) in section.named("attributes")? {
            builder.item.add(name, scalar_type(kind)?, &[], kind.span, builder.layout)?;
        }
        for (feed_name, node) in section.required("from")?.named()? {
            let feed =
                node.section(&["raw", "each", "let", "when", "key", "delete", "copy", "set", "collect"])?;
            let (raw_name, span) =
                feed.get("raw").map_or(Ok((feed_name, node.key_span)), |n| n.text().map(|t| (t, n.span)))?;
            let raw = index_of(raw_name, span, "raw type", raws.iter().map(|raw| &*raw.name))?;
            let feed = builder.feed(&feed, items.len(), &raws[raw].record, globals)?;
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

/// Compiles `each`, and brings its elements' fields into the scope.
fn each(section: &Section<'_>, scope: &mut Scope<'_>) -> Checked<Option<(Expr, Arc<RecordType>)>> {
    section.read("each", |node| {
        let list = node.expression(scope, &Type::Any)?;
        let record =
            list.kind.element_record().ok_or_else(|| node.span.fault("`each` needs a list of records"))?;
        scope.push_fields(record);
        Ok((list.expr, record.clone()))
    })
}

/// What a feed and a collection have in common, without its `sets`, and the fields behind each key part.
fn change(section: &Section<'_>, scope: &mut Scope<'_>) -> Checked<(Change, Vec<Vec<String>>)> {
    let nodes = section.required("key")?.list();
    if nodes.is_empty() {
        return Err(section.required("key")?.span.fault("give the key at least one part"));
    }
    let parts = nodes.iter().map(|node| node.scalar(scope)).collect::<Checked<Vec<Typed>>>()?;
    let (key, origins): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.expr, part.origins)).unzip();
    let (when, delete) = (section.condition("when", scope)?, section.condition("delete", scope)?);
    Ok((
        Change {
            when,
            key,
            key_text: format!("`{}`", origins.concat().join("`, `")),
            delete,
            sets: Vec::new(),
        },
        origins,
    ))
}

impl Builder<'_> {
    fn feed(
        &mut self,
        section: &Section<'_>,
        item: usize,
        raw: &Arc<RecordType>,
        globals: &Globals,
    ) -> Checked<Feed> {
        let mut scope = Scope::new(globals, raw);
        let (each, inner) = each(section, &mut scope)?.unzip();
        let source = (usize::from(each.is_some()), inner.unwrap_or_else(|| raw.clone()));
        let lets = section.lets(&mut scope)?;
        let (mut change, origins) = change(section, &mut scope)?;
        let key_span = section.required("key")?.span;
        if change.key.len() != self.key.len() {
            return Err(
                key_span.fault(format!("the item's key has {} parts; give as many here", self.key.len()))
            );
        }
        for (name, origins) in self.key.iter().zip(&origins) {
            self.item.add(name, Type::Text, origins, key_span, self.layout)?;
        }
        let sets = section.named("set")?;
        if section.flag("copy")? {
            let taken =
                |name: &str| self.key.iter().any(|key| key == name) || sets.iter().any(|set| set.0 == name);
            for member in source.1.members.iter().filter(|member| !taken(&member.name)) {
                let span = section.required("copy")?.key_span;
                globals.spend(member.kind.extent().0 + self.item.members.len() + 2 * COPY_STEPS, span)?;
                let slot =
                    self.item.add(&member.name, member.kind.clone(), &member.origins, span, self.layout)?;
                change.sets.push((slot, Expr::Field(source.0, member.slot)));
            }
        }
        for (name, node) in sets {
            if self.key.iter().any(|key| key == name) {
                return Err(node
                    .key_span
                    .fault("this is a part of the key, which `key` sets; use another name"));
            }
            globals.spend(self.item.members.len(), node.span)?;
            let value = node.expression(&mut scope, &Type::Any)?;
            change
                .sets
                .push((self.item.add(name, value.kind, &value.origins, node.span, self.layout)?, value.expr));
        }
        let depth = source.0 + 1 + lets.len();
        let collect = |(name, node)| self.collect(name, node, scope.clone(), source.clone(), depth);
        let collects = section.named("collect")?.into_iter().map(collect).collect::<Checked<_>>()?;
        Ok(Feed { item, each, lets, change, collects })
    }

    /// `source` is the innermost raw record, by its slot on the stack, which is `depth` slots deep.
    fn collect(
        &mut self,
        name: &str,
        node: &Node,
        mut scope: Scope<'_>,
        source: (usize, Arc<RecordType>),
        depth: usize,
    ) -> Checked<Collect> {
        let section = node.section(&["each", "when", "key", "delete", "snapshot", "copy", "set"])?;
        let (each, inner) = each(&section, &mut scope)?.unzip();
        let source = inner.map_or(source, |record| (depth, record));
        let (mut change, _) = change(&section, &mut scope)?;
        let copy = section.flag("copy")?;
        let (slot, element) = self.collections.entry(name.to_owned()).or_insert_with(|| {
            let draft = Draft { path: format!("{}.{name}", self.item.path), members: Vec::new() };
            let path = if copy { source.1.path.as_deref().unwrap_or_default() } else { &draft.path };
            let slot = self.layout.slot(&self.item.path, name, &format!("collection of {path}"));
            (slot, if copy { Err(source.1.clone()) } else { Ok(draft) })
        });
        match element {
            Err(record)
                if copy
                    && record.path.is_some()
                    && record.path == source.1.path
                    && section.get("set").is_none() => {}
            Ok(draft) if !copy => {
                for (name, node) in section.named("set")? {
                    let value = node.expression(&mut scope, &Type::Any)?;
                    change.sets.push((
                        draft.add(name, value.kind, &value.origins, node.span, self.layout)?,
                        value.expr,
                    ));
                }
            }
            _ => {
                return Err(node
                    .key_span
                    .fault("a collection either copies one raw type or has `set`; choose one"));
            }
        }
        Ok(Collect {
            slot: *slot,
            each,
            snapshot: section.flag("snapshot")?,
            copy: copy.then_some(source.0),
            change,
        })
    }

    /// The item's type, and which of its slots are collections.
    fn finish(mut self, span: Span) -> Checked<(Arc<RecordType>, Vec<usize>)> {
        let mut slots = Vec::new();
        for (name, (slot, element)) in self.collections {
            if self.item.members.iter().any(|member| member.name == name) {
                return Err(span.fault(format!("`{name}` is both an attribute and a collection; rename one")));
            }
            let kind = Type::list(Type::Record(element.map_or_else(|record| record, Draft::finish)));
            self.item.members.push(Member { name, slot, kind, origins: Vec::new() });
            slots.push(slot);
        }
        Ok((self.item.finish(), slots))
    }
}

fn reread(node: &Node, raws: &[RawType], scope: &mut Scope<'_>) -> Checked<Reread> {
    let section = node.section(&["raw", "field", "values", "first_read"])?;
    let raw = section.required("raw")?.pick("raw type", raws.iter().map(|raw| &*raw.name))?;
    if !raws[raw].odata.as_ref().is_some_and(|odata| odata.whole_documents) {
        return Err(section
            .required("raw")?
            .span
            .fault("only a source with `whole_documents` can be read again"));
    }
    Ok(Reread {
        raw,
        field: field_of(section.required("field")?, &raws[raw].fields, &[Type::Text])?,
        first_read: section.flag("first_read")?,
        values: section.required("values")?.expression(scope, &Type::list(Type::Text))?.expr,
    })
}
