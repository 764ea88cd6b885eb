//! Which items go with an erased one: those whose rows have one of its rows as their parent, and so on down.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::{ItemTypeId, KEY_SEPARATOR, NoLookups, Renderer, RowTypeId};

use crate::canonical::CanonicalItems;
use crate::erased::Keys;
use crate::error::Result;
use crate::target::PoolTarget;

pub(super) struct Family {
    pub keys: Keys,
    /// Items that have a row below the erased one and a row below another of its type, as `type key`. They stay.
    pub shared: Vec<String>,
}

/// A row's id, and those of its parents.
type Row = (String, Vec<String>);

pub(super) fn find(
    items: &CanonicalItems,
    targets: &[PoolTarget],
    head: ItemTypeId,
    key: &str,
) -> Result<Family> {
    let model = items.model();
    let mut renderer = Renderer::new(model, items.calendar.today());
    let mut family = Family { keys: [(head, [key.to_owned()].into())].into(), shared: Vec::new() };
    let mut ids = BTreeMap::<RowTypeId, BTreeSet<String>>::new();
    for (row_type, of) in model.rows.entries() {
        let mut rows_of = |key: &str, item: &_| -> Result<Vec<Row>> {
            let given = renderer.render(row_type, key, item, &mut NoLookups).rows.iter();
            let mut rows: Vec<Row> = given
                .map(|row| {
                    (
                        row.id.to_string(),
                        row.content.iter().flat_map(|it| &it.parents).map(ToString::to_string).collect(),
                    )
                })
                .collect();
            // The targets know the parents of a row that its item cannot give now, or gives only with a look-up.
            if rows.is_empty() || !of.lookups.is_empty() || rows.iter().any(|(_, parents)| parents.is_empty())
            {
                for target in targets {
                    let sent = target.ledgers.rows(row_type, key)?.into_iter();
                    rows.extend(
                        sent.map(|row| (row.id.into(), row.parents.into_iter().map(Into::into).collect())),
                    );
                }
            }
            Ok(rows)
        };
        // A subsidiary is not erased with its head office, so parents of the item's own type do not count.
        let parents: Vec<_> = (of.parents.iter().enumerate())
            .filter(|(_, parent)| model.rows[parent.row].item != of.item)
            .filter_map(|(index, parent)| Some((index, model.rows[parent.row].item, ids.get(&parent.row)?)))
            .collect();
        for stored in items.scan(of.item, None).take_while(|_| !parents.is_empty()) {
            let (key, item) = stored?;
            let (mut is_below, mut is_shared) = (false, false);
            for (_, named) in rows_of(&key, &item)? {
                for (index, parent_type, erased) in &parents {
                    let Some(id) = named.get(*index).filter(|id| !id.is_empty()) else { continue };
                    is_below |= erased.contains(id);
                    is_shared |= *parent_type == head && !erased.contains(id);
                }
            }
            if is_below && is_shared {
                family.shared.push(format!(
                    "{} {}",
                    model.items[of.item].name,
                    key.replace(KEY_SEPARATOR, "|")
                ));
            } else if is_below {
                family.keys.entry(of.item).or_default().insert(key);
            }
        }
        let keys: Vec<String> = family.keys.get(&of.item).into_iter().flatten().cloned().collect();
        for (key, item) in items.read(of.item, keys)? {
            ids.entry(row_type).or_default().extend(rows_of(&key, &item)?.into_iter().map(|(id, _)| id));
        }
        // A row may wait for a parent that has never come.
        if of.item == head {
            ids.entry(row_type).or_default().insert(key.replace(KEY_SEPARATOR, "-"));
        }
    }
    Ok(family)
}
