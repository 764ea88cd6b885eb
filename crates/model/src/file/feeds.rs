//! `[items.*.from.*]`: the feeds of one item type, from which its fields take their types.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::each::each;
use super::section::Section;
use crate::error::{Checked, Span};
use crate::expr::{COPY_STEPS, Expr, Globals, Scope, Typed};
use crate::model::{Change, Collect, Feed};
use crate::tree::Node;
use crate::types::Member;
use crate::{ItemTypeId, Layout, RecordType, Type};

const MAX_KEY_PARTS: usize = 16;
const MAX_ATTRIBUTES: usize = 2000;

/// A stored record type while its feeds are read. Its fields take their types from what is put into them.
struct RecordBuilder {
    path: String,
    members: Vec<Member>,
}

impl RecordBuilder {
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
                return Err(span.fault(format!(
                    "this is {kind}, but `{name}` is {} elsewhere; convert it, or declare the type under \
                     `attributes`",
                    member.kind
                )));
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

/// The type of a collection's elements.
enum Elements {
    /// Made by `set`.
    Own(RecordBuilder),
    /// That of the raw record which they copy.
    Copied(Arc<RecordType>),
}

/// The innermost raw record, which `copy` copies.
#[derive(Clone)]
struct Copyable<'a> {
    /// On the evaluator's stack.
    slot: usize,
    record: Arc<RecordType>,
    /// The `key` of its OData source, which is the default key of an element.
    key: Option<&'a Node>,
}

/// An item type while it is read: first its key, then its declared attributes, then its feeds.
pub(super) struct ItemBuilder<'a> {
    layout: &'a mut Layout,
    item: RecordBuilder,
    key: Vec<String>,
    /// Each with its slot in the item.
    collections: BTreeMap<String, (usize, Elements)>,
}

/// Compiles `key`, `when` and `delete`, and leaves `sets` empty. Also gives the source's fields behind each
/// part of the key.
fn change(
    section: &Section<'_>,
    default_key: Option<&Node>,
    scope: &mut Scope<'_>,
) -> Checked<(Change, Vec<Vec<String>>)> {
    let key = section.required("key").or_else(|missing| default_key.ok_or(missing))?;
    let nodes = key.list();
    if nodes.is_empty() {
        return Err(key.span.fault("give the key at least one part"));
    }
    let parts = nodes.iter().map(|node| node.scalar(scope)).collect::<Checked<Vec<Typed>>>()?;
    let (key, origins): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.expr, part.origins)).unzip();
    let (when, delete) = (section.condition("when", scope)?, section.condition("delete", scope)?);
    Ok((Change { when, key, key_fields: origins.concat(), delete, sets: Vec::new() }, origins))
}

impl<'a> ItemBuilder<'a> {
    pub(super) fn new(name: &str, layout: &'a mut Layout) -> Self {
        let item = RecordBuilder { path: format!("items.{name}"), members: Vec::new() };
        Self { layout, item, key: Vec::new(), collections: BTreeMap::new() }
    }

    /// Adds a part to the key, and gives its slot.
    pub(super) fn key_part(&mut self, name: &str, span: Span) -> Checked<usize> {
        if self.key.len() == MAX_KEY_PARTS || self.is_key_part(name) {
            return Err(span.fault(format!("a key has up to {MAX_KEY_PARTS} parts, each with its own name")));
        }
        self.key.push(name.to_owned());
        self.attribute(name, Type::Text, span)
    }

    pub(super) fn attribute(&mut self, name: &str, kind: Type, span: Span) -> Checked<usize> {
        self.item.add(name, kind, &[], span, self.layout)
    }

    fn is_key_part(&self, name: &str) -> bool {
        self.key.iter().any(|part| part == name)
    }

    pub(super) fn feed(
        &mut self,
        section: &Section<'_>,
        item: ItemTypeId,
        raw: &Arc<RecordType>,
        raw_key: Option<&Node>,
        globals: &Globals,
    ) -> Checked<Feed> {
        let mut scope = Scope::new(globals, raw);
        let (each, inner) = each(section, &mut scope, 1)?;
        let source = Copyable {
            slot: each.len(),
            record: inner.unwrap_or_else(|| raw.clone()),
            key: raw_key.filter(|_| each.is_empty()),
        };
        let lets = section.lets(&mut scope)?;
        let (mut change, origins) = change(section, None, &mut scope)?;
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
            for member in &source.record.members {
                if self.is_key_part(&member.name) || sets.iter().any(|(name, _)| *name == member.name) {
                    continue;
                }
                let span = section.required("copy")?.key_span;
                globals.spend(member.kind.extent().0 + self.item.members.len() + 2 * COPY_STEPS, span)?;
                let slot =
                    self.item.add(&member.name, member.kind.clone(), &member.origins, span, self.layout)?;
                change.sets.push((slot, Expr::Field(source.slot, member.slot)));
            }
        }
        for (name, node) in sets {
            if self.is_key_part(name) {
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
        let depth = source.slot + 1 + lets.len();
        let collect = |(name, node)| self.collect(name, node, scope.clone(), source.clone(), depth);
        let collects = section.named("collect")?.into_iter().map(collect).collect::<Checked<_>>()?;
        Ok(Feed { item, each, lets, change, collects, retract: section.flag("retract")? })
    }

    /// `depth` is how many values the feed has put on the stack.
    fn collect(
        &mut self,
        name: &str,
        node: &Node,
        mut scope: Scope<'_>,
        source: Copyable<'_>,
        depth: usize,
    ) -> Checked<Collect> {
        let section = node.section(&["each", "when", "key", "delete", "snapshot", "copy", "set"])?;
        let (each, inner) = each(&section, &mut scope, depth)?;
        let source =
            inner.map_or(source, |record| Copyable { slot: depth + each.len() - 1, record, key: None });
        let (mut change, _) = change(&section, source.key.filter(|_| each.is_empty()), &mut scope)?;
        let copy = section.flag("copy")?;
        let (slot, element) = self.collections.entry(name.to_owned()).or_insert_with(|| {
            let draft = RecordBuilder { path: format!("{}.{name}", self.item.path), members: Vec::new() };
            let path = if copy { source.record.path.as_deref().unwrap_or_default() } else { &draft.path };
            let slot = self.layout.slot(&self.item.path, name, &format!("collection of {path}"));
            (slot, if copy { Elements::Copied(source.record.clone()) } else { Elements::Own(draft) })
        });
        match element {
            Elements::Copied(record)
                if copy
                    && record.path.is_some()
                    && record.path == source.record.path
                    && section.get("set").is_none() => {}
            Elements::Own(draft) if !copy => {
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
            copy: copy.then_some(source.slot),
            change,
        })
    }

    /// The item's type, and which of its slots are collections.
    pub(super) fn finish(mut self, span: Span) -> Checked<(Arc<RecordType>, Vec<usize>)> {
        let mut slots = Vec::new();
        for (name, (slot, element)) in self.collections {
            if self.item.members.iter().any(|member| member.name == name) {
                return Err(span.fault(format!("`{name}` is both an attribute and a collection; rename one")));
            }
            let kind = Type::list(Type::Record(match element {
                Elements::Own(draft) => draft.finish(),
                Elements::Copied(record) => record,
            }));
            self.item.members.push(Member { name, slot, kind, origins: Vec::new() });
            slots.push(slot);
        }
        Ok((self.item.finish(), slots))
    }
}
