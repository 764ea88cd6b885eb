//! The row types that stand below another.

use std::collections::{BTreeMap, HashSet};

use compact_str::CompactString;
use duebridge_model::{RowType, RowTypeId};

use crate::RowState;
use crate::outbox::Outbox;

/// For the id of each row that still has children at the target, the object and id of one of them.
pub(super) type Children = BTreeMap<CompactString, String>;

/// A row type that names another as a parent, and which of its parents that is.
#[derive(Clone, Copy)]
pub(super) struct ChildType {
    pub row_type: RowTypeId,
    parent: usize,
}

impl ChildType {
    /// Those that the target is sent below `whole`: its parts, which come from the same items, and then the others.
    pub(super) fn all(outbox: &Outbox, whole: RowTypeId) -> (Vec<Self>, Vec<Self>) {
        let pool = &outbox.ledgers.pool;
        let (mut parts, mut others) = (Vec::new(), Vec::new());
        for row_type in pool.route(&outbox.destination.name) {
            let parents = pool.model().rows[row_type].parents.iter().enumerate();
            for (index, parent) in parents.filter(|(_, parent)| parent.row == whole) {
                let list = if parent.part_of { &mut parts } else { &mut others };
                list.push(Self { row_type, parent: index });
            }
        }
        (parts, others)
    }

    /// The id among `going` below which the target has this row.
    pub(super) fn parent_among(
        self,
        of: &RowType,
        row: &RowState,
        going: &HashSet<CompactString>,
    ) -> Option<CompactString> {
        row.parent(of, self.parent).filter(|id| row.at_target() && going.contains(*id)).cloned()
    }

    pub(super) fn note(
        self,
        of: &RowType,
        row: &RowState,
        going: &HashSet<CompactString>,
        children: &mut Children,
    ) {
        children.extend(self.parent_among(of, row, going).map(|id| (id, format!("{} {}", of.name, row.id))));
    }
}
