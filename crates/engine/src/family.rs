//! Which rows are one debtor's: their own, and every row below it.
//!
//! Where no chain of parents leads from a row type to the debtors', a row is theirs if its item is, or if a shared
//! item gives it only with their part.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::{Item, ItemTypeId, Model, RowTypeId};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::debtor::own_row_type;
use crate::lookups::render_one;
use crate::{Debtor, ERASED, Error, Pool, RowState, Search};

/// It must be asked about the row types in the model's order, since it knows a row by its parents.
#[derive(Clone)]
pub struct Family<'a> {
    model: &'a Model,
    debtor: &'a Debtor,
    own: Option<RowTypeId>,
    ids: BTreeMap<RowTypeId, BTreeSet<String>>,
    loose: Loose,
}

/// What is theirs of the row types that have no chain to the debtors', by the names of those.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Loose {
    /// The keys of their own items.
    items: BTreeMap<String, BTreeSet<String>>,
    /// The ids of their rows of shared items.
    rows: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Family<'a> {
    pub fn of(pool: &'a Pool, debtor: &'a Debtor, today: Date, search: &Search) -> Result<Self, Error> {
        let model = &**pool.model();
        let own = own_row_type(model);
        let note = pool.store().get(ERASED, &debtor.0)?.filter(|note| !note.is_empty());
        let mut loose: Loose =
            note.map(|note| serde_json::from_slice(&note)).transpose()?.unwrap_or_default();
        let mut chained = BTreeSet::from_iter(own);
        let mut unchained = BTreeMap::<ItemTypeId, Vec<RowTypeId>>::new();
        for (id, row) in model.rows.entries() {
            if Some(id) == own || row.parents.iter().any(|parent| chained.contains(&parent.row)) {
                chained.insert(id);
            } else {
                unchained.entry(row.item).or_default().push(id);
            }
        }
        for (item_type, row_types) in unchained {
            let search = search.about("family").about(&model.items[item_type].name);
            for (key, item) in debtor.items(pool, item_type, &search)? {
                let rest = debtor.take_out(model, item_type, item.clone());
                for &row_type in &row_types {
                    let name = model.rows[row_type].name.clone();
                    let Some(rest) = &rest else {
                        loose.items.entry(name).or_default().insert(key.clone());
                        continue;
                    };
                    let ids = |item| row_ids(pool, row_type, &key, item, today);
                    loose.rows.entry(name).or_default().extend(&ids(&item)? - &ids(rest)?);
                }
            }
        }
        let ids = own.map(|own| (own, [debtor.0.clone()].into())).into_iter().collect();
        Ok(Self { model, debtor, own, ids, loose })
    }

    /// What the list of the erased must say of the debtor until their rows are gone, since their items go first.
    pub(crate) fn note(&self) -> Result<Vec<u8>, Error> {
        Ok(if self.loose == Loose::default() { Vec::new() } else { serde_json::to_vec(&self.loose)? })
    }

    /// Whether the row of the item `key` is the debtor's own, or has a parent among theirs.
    pub fn includes(&mut self, row_type: RowTypeId, key: &str, row: &RowState) -> bool {
        self.includes_by(row_type, key, row, None)
    }

    /// The same for one version of a row. If that names a debtor, nothing else counts: an item that has moved to
    /// another debtor does not make the new one's payments the old one's.
    pub fn includes_version(&mut self, row_type: RowTypeId, key: &str, row: &RowState) -> bool {
        let of = &self.model.rows[row_type];
        let debtor = of.parents.iter().position(|parent| Some(parent.row) == self.own);
        self.includes_by(
            row_type,
            key,
            row,
            debtor.filter(|&at| row.parent(of, at).is_some_and(|id| !id.is_empty())),
        )
    }

    fn includes_by(&mut self, row_type: RowTypeId, key: &str, row: &RowState, only: Option<usize>) -> bool {
        let of = &self.model.rows[row_type];
        let mut parents = of.parents.iter().enumerate().filter(|(at, _)| only.is_none_or(|only| only == *at));
        let is_below = parents.any(|(at, parent)| {
            row.parent(of, at)
                .is_some_and(|id| self.ids.get(&parent.row).is_some_and(|ids| ids.contains(id.as_str())))
        });
        let is_theirs = is_below
            || (Some(row_type) == self.own && key == self.debtor.0)
            || self.loose.items.get(&of.name).is_some_and(|keys| keys.contains(key))
            || self.loose.rows.get(&of.name).is_some_and(|ids| ids.contains(&*row.id));
        if is_theirs {
            self.ids.entry(row_type).or_default().insert(row.id.to_string());
        }
        is_theirs
    }
}

fn row_ids(
    pool: &Pool,
    row_type: RowTypeId,
    key: &str,
    item: &Item,
    today: Date,
) -> Result<BTreeSet<String>, Error> {
    let rendered = render_one(pool, &BTreeSet::new(), row_type, key, item, today)?;
    Ok(rendered.rows.iter().map(|row| row.id.to_string()).collect())
}
