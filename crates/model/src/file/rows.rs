//! `[rows.*]`: what a target gets.
//!
//! On the evaluator's stack stand the item, the element (or the item again), `group`, the `let`s, the result
//! of `blocking`, and the fields.

use std::sync::Arc;

use super::section::{Section, id_of};
use super::{blocking, conditions};
use crate::error::Checked;
use crate::expr::{Expr, Globals, Scope};
use crate::json::Label;
use crate::model::{BalanceRule, Column};
use crate::tree::{Content, Node};
use crate::{
    Blocking, ItemType, ItemTypeId, Need, Parent, RawField, RawType, RawTypeId, ReadWhole, RecordType,
    Refusal, RowType, RowTypeId, Type, TypeId, TypeList,
};

const SETTINGS: [&str; 17] = [
    "from", "source", "reads", "each", "where", "drop", "group_by", "let", "id", "require", "fields",
    "parents", "part_of", "keep", "balance", "blocking", "refuse",
];

const BALANCE_PARTS: [&str; 4] = ["when", "group", "currency", "amount"];

pub(super) fn compile(
    top: &Section<'_>,
    raws: &TypeList<RawTypeId, RawType>,
    items: &TypeList<ItemTypeId, ItemType>,
    globals: &Globals,
) -> Checked<TypeList<RowTypeId, RowType>> {
    let mut rows = TypeList::default();
    for (name, node) in top.required("rows")?.named()? {
        rows.push(row(name, &node.section(&SETTINGS)?, top.get("blocking"), &rows, raws, items, globals)?);
    }
    Ok(rows)
}

fn row(
    name: &str,
    section: &Section<'_>,
    blockings: Option<&Node>,
    earlier: &TypeList<RowTypeId, RowType>,
    raws: &TypeList<RawTypeId, RawType>,
    items: &TypeList<ItemTypeId, ItemType>,
    globals: &Globals,
) -> Checked<RowType> {
    let (item, each, source_record) = subject(section, items)?;
    let mut scope = Scope::new(globals, &items[item].fields);
    scope.push_fields(source_record);
    let filter = section.condition("where", &mut scope)?;
    let drops = section.named_conditions("drop", &mut scope)?;
    let group_by = section
        .list("group_by")
        .iter()
        .map(|node| Ok(node.scalar(&mut scope)?.expr))
        .collect::<Checked<_>>()?;
    scope.push("group", Type::list(Type::Record(source_record.clone())), Vec::new());
    let lets = section.lets(&mut scope)?;
    let id = section.required("id")?.scalar(&mut scope)?;
    let at_source = section.get("balance").and_then(|node| node.at(&["source"]));
    let at_source = at_source.map(|node| balance(&node.section(&BALANCE_PARTS)?, &mut scope)).transpose()?;
    let requires = section.named_conditions("require", &mut scope)?;
    let (source, mut reads) = sources(section, raws, item)?;
    let source_fields = source.map(|raw| &raws[raw].fields[..]);
    let refusals = section
        .named("refuse")?
        .into_iter()
        .map(|(code, node)| refusal(code, node, source_fields, &mut scope));
    let refusals = refusals.collect::<Checked<_>>()?;
    let field_nodes = section.required("fields")?;
    let result_slot = scope.depth();
    let blocking =
        section.read("blocking", |name| blocking::compile(name, blockings, field_nodes, &mut scope))?;
    let columns =
        columns(field_nodes, blocking.as_ref().map(|blocking| (blocking, result_slot)), &mut scope)?;
    let parents = parents(name, section, earlier, item, &mut scope)?;
    let keep = section.condition("keep", &mut scope)?;
    let balance = section.read("balance", |node| {
        let section = node.section(&[&BALANCE_PARTS[..], &["source", "factor", "purpose"]].concat())?;
        let factor = section.read("factor", |node| match node.content {
            Content::Integer(factor) if factor != 0 => Ok(factor.into()),
            _ => Err(node.span.fault("this must be a whole number other than 0, such as 100 for cents")),
        })?;
        let purpose =
            section.read("purpose", |node| node.pick("purpose", ["reconcile", "report"].into_iter()))?;
        Ok(BalanceRule {
            at_target: balance(&section, &mut scope)?,
            at_source,
            factor,
            is_reconciled: purpose != Some(1),
        })
    })?;
    read_first(&mut reads, raws, &scope.lookups, item);
    read_known_first(&mut reads, raws);
    Ok(RowType {
        name: name.to_owned(),
        parents,
        keep,
        balance,
        blocking,
        refusals,
        asks_readable: scope.asks_readable,
        lookups: scope.lookups,
        each,
        item,
        source,
        reads,
        filter,
        drops,
        group_by,
        lets,
        id,
        requires,
        columns,
    })
}

fn refusal(
    code: &str,
    node: &Node,
    source_fields: Option<&[RawField]>,
    scope: &mut Scope<'_>,
) -> Checked<Refusal> {
    let section = node.section(&["when", "message", "find"])?;
    let find = section.get("find").zip(source_fields).map(|(node, fields)| conditions::compile(node, fields));
    Ok(Refusal {
        code: code.to_owned(),
        message: section.required("message")?.text()?.split_whitespace().collect::<Vec<_>>().join(" ").into(),
        find: find.transpose()?.unwrap_or_default(),
        when: section.required("when")?.expression(scope, &Type::Boolean)?.expr,
    })
}

/// Puts at the start of `reads` the sources that it lacks and the rows depend on: those behind a look-up, and those
/// that add to the row's own item and are read whole. So a variant that lists `reads` cannot leave out a lock.
fn read_first(
    reads: &mut Vec<RawTypeId>,
    raws: &TypeList<RawTypeId, RawType>,
    lookups: &[(Option<String>, ItemTypeId)],
    item: ItemTypeId,
) {
    let needed = |raw: &RawType| {
        raw.items().any(|fed| {
            lookups.contains(&(None, fed)) || (fed == item && raw.read_whole() == ReadWhole::Always)
        })
    };
    let lacking =
        raws.ids().filter(|id| raws[*id].odata.is_some() && needed(&raws[*id]) && !reads.contains(id));
    *reads = lacking.chain(reads.iter().copied()).collect();
}

/// Has a source with `only_with` read after the sources that decide which of its rows are taken.
fn read_known_first(reads: &mut Vec<RawTypeId>, raws: &TypeList<RawTypeId, RawType>) {
    let mut ordered = Vec::new();
    for &raw in reads.iter() {
        let decides = |other: &RawTypeId| {
            raws[*other].odata.is_some()
                && raws[raw].only_with.is_some_and(|(item, _)| raws[*other].collects_into(item))
        };
        for raw in raws.ids().filter(decides).chain([raw]) {
            if !ordered.contains(&raw) {
                ordered.push(raw);
            }
        }
    }
    *reads = ordered;
}

/// `blocking` comes with the slot of its flag on the stack.
fn columns(node: &Node, blocking: Option<(&Blocking, usize)>, scope: &mut Scope<'_>) -> Checked<Vec<Column>> {
    let column = |(name, node): (&str, &Node)| {
        if let "id" | "deleted" = name {
            return Err(node.key_span.fault("every row has `id` and `deleted` already; use another name"));
        }
        let text = node.text().unwrap_or_default().to_owned();
        let mut value = node.expression(scope, &Type::Any)?;
        if let Some((_, slot)) = blocking.filter(|(blocking, _)| blocking.flag == name) {
            value.expr = Expr::Slot(slot);
        }
        // Its value takes a place on the stack at once, but gets its name only after the last field, so that
        // `name = "..."` does not hide the item's `name` from the fields after it.
        scope.push("", Type::Any, Vec::new());
        Ok(Column { name: name.to_owned(), label: Label::new(name, &value.kind), text, value })
    };
    let columns: Vec<Column> = node.labelled()?.into_iter().map(column).collect::<Checked<_>>()?;
    columns.iter().for_each(|_| scope.pop());
    columns.iter().for_each(|column| scope.push(&column.name, column.value.kind.clone(), Vec::new()));
    Ok(columns)
}

/// Without `source`, it is the first OData source that feeds the item; without `reads`, all of those.
fn sources(
    section: &Section<'_>,
    raws: &TypeList<RawTypeId, RawType>,
    item: ItemTypeId,
) -> Checked<(Option<RawTypeId>, Vec<RawTypeId>)> {
    let readable = |node: &Node| id_of(node.text()?, node.span, "raw type", raws, |raw| &raw.name);
    let feeding =
        raws.ids().filter(|&raw| raws[raw].odata.is_some() && raws[raw].items().any(|fed| fed == item));
    let mut reads = match section.get("reads") {
        Some(node) => node.list().iter().map(readable).collect::<Checked<Vec<_>>>()?,
        None => feeding.collect(),
    };
    let source = section.read("source", readable)?.or(reads.first().copied());
    reads.extend(source.filter(|source| !reads.contains(source)));
    reads.retain(|&raw| raws[raw].need != Need::Unused);
    Ok((source.filter(|source| reads.contains(source)), reads))
}

fn parents(
    own_name: &str,
    section: &Section<'_>,
    earlier: &TypeList<RowTypeId, RowType>,
    item: ItemTypeId,
    scope: &mut Scope<'_>,
) -> Checked<Vec<Parent>> {
    let mut parents = Vec::<Parent>::new();
    for (setting, part_of) in [("parents", false), ("part_of", true)] {
        for (name, node) in section.named(setting)? {
            let row = match name == own_name && !part_of {
                true => RowTypeId::at(earlier.len()),
                false => id_of(name, node.key_span, "earlier row type", earlier, |row| &row.name)?,
            };
            if part_of && (earlier[row].item != item || parents.iter().any(|parent| parent.part_of)) {
                return Err(node
                    .key_span
                    .fault("a row is part of one row at most, from the same item; use `parents`"));
            }
            parents.push(Parent { row, part_of, id: node.scalar(scope)?.expr });
        }
    }
    Ok(parents)
}

fn balance(section: &Section<'_>, scope: &mut Scope<'_>) -> Checked<[Expr; 4]> {
    let mut part = |key, kind| Checked::Ok(section.required(key)?.expression(scope, &kind)?.expr);
    Ok([
        part("when", Type::Boolean)?,
        part("group", Type::Text)?,
        part("currency", Type::Text)?,
        part("amount", Type::Decimal)?,
    ])
}

/// What `from` and `each` pick: the item type, perhaps the slot of one of its collections, and the type of the
/// records that rows are made of.
pub(super) fn subject<'a>(
    section: &Section<'_>,
    items: &'a TypeList<ItemTypeId, ItemType>,
) -> Checked<(ItemTypeId, Option<usize>, &'a Arc<RecordType>)> {
    let from = section.required("from")?;
    let item = id_of(from.text()?, from.span, "item type", items, |item| &item.name)?;
    let fields = &items[item].fields;
    let each = section.read("each", |node| {
        let lists =
            fields.members.iter().filter(|member| items[item].collection_slots.contains(&member.slot));
        let lists: Vec<_> =
            lists.filter_map(|member| Some((member, member.kind.element_record()?))).collect();
        let (member, record) =
            lists[node.pick("collection", lists.iter().map(|(member, _)| &*member.name))?];
        Ok((member.slot, record))
    })?;
    Ok((item, each.map(|(slot, _)| slot), each.map_or(fields, |(_, record)| record)))
}
