//! Row types: what a target gets of an item.

use std::sync::Arc;

use super::blocking::Blocking;
use super::raw::Condition;
use crate::expr::{Expr, Typed};
use crate::json::Label;
use crate::{ItemTypeId, RawTypeId, RowTypeId, Type};

#[derive(Debug)]
pub struct RowType {
    pub name: String,
    pub item: ItemTypeId,
    /// The raw type whose rows count as received for it.
    pub source: Option<RawTypeId>,
    /// The raw types to read before it is published, in order.
    pub reads: Vec<RawTypeId>,
    pub parents: Vec<Parent>,
    /// The other pool, if any, and the item type of each look-up.
    pub lookups: Vec<(Option<String>, ItemTypeId)>,
    /// The slot of the collection that it has a row for each element or group of.
    pub each: Option<usize>,
    pub blocking: Option<Blocking>,
    pub refusals: Vec<Refusal>,
    /// Whether its rows depend on which sources could be read.
    pub asks_readable: bool,
    pub(crate) filter: Option<Expr>,
    pub(crate) drops: Vec<(String, Expr)>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) lets: Vec<Expr>,
    pub(crate) id: Typed,
    pub(crate) requires: Vec<(String, Expr)>,
    pub(crate) columns: Vec<Column>,
    pub(crate) keep: Option<Expr>,
    pub(crate) balance: Option<BalanceRule>,
}

/// Each side is a condition, a group, a currency and an amount.
#[derive(Debug)]
pub(crate) struct BalanceRule {
    /// From the row's fields.
    pub at_target: [Expr; 4],
    /// From the source's own fields, so that it holds whatever the row makes of them.
    pub at_source: Option<[Expr; 4]>,
    /// How many of the row's units make one of the source's.
    pub factor: Option<rust_decimal::Decimal>,
    /// If not, the amount only says how much a row that is out of date overstates.
    pub is_reconciled: bool,
}

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    pub label: Label,
    /// The expression as it is written.
    pub text: String,
    pub value: Typed,
}

/// A kind of row that must not exist. Such a row is unmappable.
#[derive(Debug)]
pub struct Refusal {
    pub code: String,
    /// The cause and the remedy.
    pub message: Arc<str>,
    /// The conditions by which `check` looks for such a row in the row type's source.
    pub find: Vec<Condition>,
    pub(crate) when: Expr,
}

#[derive(Debug)]
pub struct Parent {
    pub row: RowTypeId,
    /// The parent comes from the same item, and its fate is this row's too.
    pub part_of: bool,
    pub(crate) id: Expr,
}

impl RowType {
    /// The names and types of its fields, without `id`.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Type)> {
        self.columns.iter().map(|column| (column.name.as_str(), &column.value.kind))
    }

    /// Whether its open amounts are summed and compared with the source's.
    pub fn has_balance(&self) -> bool {
        self.balance.as_ref().is_some_and(|rule| rule.is_reconciled)
    }

    /// Which of its parents it is a part of.
    pub fn whole(&self) -> Option<usize> {
        self.parents.iter().position(|parent| parent.part_of)
    }
}
