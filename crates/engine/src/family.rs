//! Which rows are one debtor's: their own, and every row below it.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::{Model, RowTypeId};

use crate::debtor::own_row_type;
use crate::{Debtor, RowState};

/// It must be asked about the row types in the model's order, since it knows a row by its parents.
pub struct Family<'a> {
    model: &'a Model,
    debtor: &'a Debtor,
    own: Option<RowTypeId>,
    ids: BTreeMap<RowTypeId, BTreeSet<String>>,
}

impl<'a> Family<'a> {
    pub fn new(model: &'a Model, debtor: &'a Debtor) -> Self {
        let own = own_row_type(model);
        Self {
            model,
            debtor,
            own,
            ids: own.map(|own| (own, [debtor.0.clone()].into())).into_iter().collect(),
        }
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
        let is_theirs = is_below || (Some(row_type) == self.own && key == self.debtor.0);
        if is_theirs {
            self.ids.entry(row_type).or_default().insert(row.id.to_string());
        }
        is_theirs
    }
}
