//! A compiled model. Types refer to each other by id.

mod blocking;
mod feed;
mod item;
mod raw;
mod row;
mod summary;

use std::sync::{Arc, Mutex, OnceLock};

pub use blocking::Blocking;
pub(crate) use blocking::Rule;
pub(crate) use feed::{Change, Collect, Feed};
pub use item::{ItemType, Reread};
pub use raw::{Condition, Need, OData, Paging, RawField, RawKind, RawType, ReadWhole, Reconcile, Test};
pub(crate) use row::{BalanceRule, Column};
pub use row::{Parent, Refusal, RowType};
pub use summary::{Summary, SummaryLine};

use crate::error::SourceFile;
use crate::tree::Node;
use crate::{ItemTypeId, Layout, RawTypeId, RowTypeId, TypeList};

#[derive(Debug)]
pub struct Model {
    pub raws: TypeList<RawTypeId, RawType>,
    pub items: TypeList<ItemTypeId, ItemType>,
    /// Parents come before their children.
    pub rows: TypeList<RowTypeId, RowType>,
    pub summaries: Vec<Summary>,
    pub(crate) layout: Layout,
    pub(crate) files: Vec<SourceFile>,
    /// The file with `extends` resolved.
    pub(crate) tree: Node,
    /// Kept because every step of a run asks for them again.
    pub(crate) fingerprint: OnceLock<String>,
    pub(crate) input_fingerprint: OnceLock<String>,
    /// The layout that [`Model::with_layout`] was last asked for, and its answer.
    pub(crate) last_bound: Mutex<Option<(Layout, Arc<Model>)>>,
}

impl Model {
    pub fn raw(&self, name: &str) -> Option<RawTypeId> {
        self.raws.find(|raw| raw.name == name)
    }

    pub fn item(&self, name: &str) -> Option<ItemTypeId> {
        self.items.find(|item| item.name == name)
    }

    pub fn row(&self, name: &str) -> Option<RowTypeId> {
        self.rows.find(|row| row.name == name)
    }

    /// Whether rows of other items name this type as a parent.
    pub fn is_parent_of_other_items(&self, row_type: RowTypeId) -> bool {
        self.rows.iter().flat_map(|row| &row.parents).any(|parent| parent.row == row_type && !parent.part_of)
    }

    /// Which of a row type's parents is of that same type, so that its rows make a tree.
    pub fn own_parent(&self, row_type: RowTypeId) -> Option<usize> {
        self.rows[row_type].parents.iter().position(|parent| parent.row == row_type)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}
