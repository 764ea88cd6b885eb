//! Feeds: the expressions that turn a raw item into changes of canonical items.

use crate::ItemTypeId;
use crate::expr::Expr;

/// How a raw type feeds an item type.
#[derive(Debug)]
pub(crate) struct Feed {
    pub item: ItemTypeId,
    /// The nested lists that it runs through, the outermost first.
    pub each: Vec<Expr>,
    pub lets: Vec<Expr>,
    pub change: Change,
    pub collects: Vec<Collect>,
    /// What a row has given is taken back when the row is gone, or no longer gives it.
    pub retract: bool,
}

/// What happens to one item or element.
#[derive(Debug)]
pub(crate) struct Change {
    pub when: Option<Expr>,
    pub key: Vec<Expr>,
    /// The source's fields behind the key.
    pub key_fields: Vec<String>,
    pub delete: Option<Expr>,
    /// Each slot with its new value.
    pub sets: Vec<(usize, Expr)>,
}

/// How a feed fills one of the item's collections.
#[derive(Debug)]
pub(crate) struct Collect {
    pub slot: usize,
    /// The nested lists that it runs through, the outermost first.
    pub each: Vec<Expr>,
    /// Its elements replace all that the collection held before.
    pub snapshot: bool,
    /// The element is the raw record in this slot of the stack, as it is.
    pub copy: Option<usize>,
    pub change: Change,
}
