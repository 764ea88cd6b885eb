//! The forms of a compiled expression.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;

use super::functions::Function;
use super::operators::{Arithmetic, Comparison};
use super::reshape::Reshape;
use crate::{ItemTypeId, RawTypeId, Type, Value};

/// With a tag of its own, since one that is hidden in a field's spare values is slower to read.
#[derive(Debug, Clone)]
#[repr(u8)]
pub(crate) enum Expr {
    /// A field of the record in a slot of the stack.
    Field(usize, usize),
    Slot(usize),
    Constant(Value),
    Member(Box<Expr>, usize),
    List(Vec<Expr>),
    Record(Vec<Expr>),
    Not(Box<Expr>),
    Logic {
        stop_at: bool,
        operands: Box<[Expr; 2]>,
    },
    Compare(Comparison, Box<[Expr; 2]>),
    In(Box<[Expr; 2]>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    Call(&'static Function, Vec<Expr>),
    Reshape(Reshape, Box<[Expr; 2]>),
    Loop(Loop, Box<[Expr; 2]>),
    Table(Arc<Table>, Box<Expr>),
    Lookup {
        pool: Option<String>,
        item: ItemTypeId,
        key: Vec<Expr>,
    },
    Has(Box<Expr>),
    Given(Box<Expr>),
    Size(Box<Expr>),
    End {
        last: bool,
        list: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    Between(Vec<Expr>),
    Join(Box<Expr>, Vec<Expr>),
    /// Used in a way that may give another result on any day.
    Today,
    /// Only compared with an [`Expr::Edge`], which tells when the result changes.
    ComparedToday,
    /// A date that today is compared with. The comparison changes on that day, on the day after it, or on both.
    Edge {
        date: Box<Expr>,
        on_the_day: bool,
        day_after: bool,
    },
    /// The first value, or the second where the first is unreadable.
    Try(Box<[Expr; 2]>),
    /// Whether all these sources could be read, with every field that the model needs.
    Readable(Vec<RawTypeId>),
    /// The two functions that nearly every key is made of. They write straight into it.
    Unpad(Box<Expr>),
    Pad(Box<Expr>, usize),
    /// The amount and the currency. Mostly the result is the amount as it is.
    Money(Box<[Expr; 2]>),
    /// The most common condition.
    Is(Box<Is>),
    Among(Box<Among>),
}

/// `in` with a list of short constant texts.
#[derive(Debug, Clone)]
pub(crate) struct Among {
    pub wanted: Expr,
    pub unpads: bool,
    pub codes: Vec<Box<str>>,
}

/// `==` or `!=` between a text field and a short constant.
#[derive(Debug, Clone)]
pub(crate) struct Is {
    pub slot: usize,
    pub index: usize,
    pub text: Box<str>,
    pub equal: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loop {
    Filter,
    Find,
    Map,
    Exists,
    All,
    Count,
    Sum,
    Min,
    Max,
    /// Stable, with empty keys first.
    SortBy,
    /// Lists of the elements with equal keys, in the order in which the keys first appear.
    GroupBy,
}

pub(super) const LOOPS: [(&str, Loop); 11] = [
    ("filter", Loop::Filter),
    ("find", Loop::Find),
    ("map", Loop::Map),
    ("exists", Loop::Exists),
    ("all", Loop::All),
    ("count", Loop::Count),
    ("sum", Loop::Sum),
    ("min", Loop::Min),
    ("max", Loop::Max),
    ("sort_by", Loop::SortBy),
    ("group_by", Loop::GroupBy),
];

#[derive(Debug)]
pub(crate) struct Table {
    pub name: String,
    pub entries: BTreeMap<CompactString, Value>,
    pub default: Option<Value>,
    pub kind: Type,
}

impl Expr {
    /// This date as one that today is compared with.
    pub(super) fn into_edge(self, on_the_day: bool, day_after: bool) -> Self {
        Self::Edge { date: self.into(), on_the_day, day_after }
    }
}
