//! `[rows.*]`: what a target gets.
//!
//! On the evaluator's stack stand the item, the element (or the item again), `group`, the `let`s and the fields.

use super::section::{Section, id_of};
use crate::error::Checked;
use crate::expr::{Expr, Globals, Scope};
use crate::json::Label;
use crate::model::Column;
use crate::tree::Node;
use crate::{ItemType, ItemTypeId, Parent, RawType, RawTypeId, RowType, RowTypeId, Type, TypeList};

const SETTINGS: [&str; 15] = [
    "from", "source", "reads", "each", "where", "drop", "group_by", "let", "id", "require", "fields",
    "parents", "part_of", "keep", "balance",
];

pub(super) fn compile(
    node: &Node,
    raws: &TypeList<RawTypeId, RawType>,
    items: &TypeList<ItemTypeId, ItemType>,
    globals: &Globals,
) -> Checked<TypeList<RowTypeId, RowType>> {
    let mut rows = TypeList::default();
    for (name, node) in node.named()? {
        rows.push(row(name, &node.section(&SETTINGS)?, &rows, raws, items, globals)?);
    }
    Ok(rows)
}

fn row(
    name: &str,
    section: &Section<'_>,
    earlier: &TypeList<RowTypeId, RowType>,
    raws: &TypeList<RawTypeId, RawType>,
    items: &TypeList<ItemTypeId, ItemType>,
    globals: &Globals,
) -> Checked<RowType> {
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
    let source_record = each.map_or(fields, |(_, record)| record);
    let mut scope = Scope::new(globals, fields);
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
    let requires = section.named_conditions("require", &mut scope)?;
    let columns = columns(section.required("fields")?, &mut scope)?;
    let (source, reads) = sources(section, raws, item)?;
    Ok(RowType {
        name: name.to_owned(),
        parents: parents(section, earlier, item, &mut scope)?,
        keep: section.condition("keep", &mut scope)?,
        balance: section.read("balance", |node| balance(node, &mut scope))?,
        lookups: scope.lookups,
        each: each.map(|(slot, _)| slot),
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

fn columns(node: &Node, scope: &mut Scope<'_>) -> Checked<Vec<Column>> {
    let column = |(name, node): (&str, &Node)| {
        if let "id" | "deleted" = name {
            return Err(node.key_span.fault("every row has `id` and `deleted` already; use another name"));
        }
        let (label, text) = (Label::new(name), node.text().unwrap_or_default().to_owned());
        let value = node.expression(scope, &Type::Any)?;
        // Its value takes a place on the stack at once, but gets its name only after the last field, so that
        // `name = "..."` does not hide the item's `name` from the fields after it.
        scope.push("", Type::Any, Vec::new());
        Ok(Column { name: name.to_owned(), label, text, value })
    };
    let columns: Vec<Column> = node.named()?.into_iter().map(column).collect::<Checked<_>>()?;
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
    Ok((source, reads))
}

fn parents(
    section: &Section<'_>,
    earlier: &TypeList<RowTypeId, RowType>,
    item: ItemTypeId,
    scope: &mut Scope<'_>,
) -> Checked<Vec<Parent>> {
    let mut parents = Vec::<Parent>::new();
    for (setting, part_of) in [("parents", false), ("part_of", true)] {
        for (name, node) in section.named(setting)? {
            let row = id_of(name, node.key_span, "earlier row type", earlier, |row| &row.name)?;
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

fn balance(node: &Node, scope: &mut Scope<'_>) -> Checked<[Expr; 4]> {
    let section = node.section(&["when", "group", "currency", "amount"])?;
    let mut part = |key, kind| Checked::Ok(section.required(key)?.expression(scope, &kind)?.expr);
    Ok([
        part("when", Type::Boolean)?,
        part("group", Type::Text)?,
        part("currency", Type::Text)?,
        part("amount", Type::Decimal)?,
    ])
}
