//! What an expression is evaluated in, and the limit on its work.

use jiff::civil::Date;

use crate::Value;

/// For one raw item or one row. Loops within loops end, but might take years or all memory to do so.
const MAX_STEPS: usize = 10_000_000;
const BYTES_PER_STEP: usize = 8;

/// Where `lookup` finds other items.
pub trait Lookups {
    /// The item's [record](crate::ItemType::record), or [`Value::Null`] if there is none.
    fn find(&mut self, pool: Option<&str>, item: usize, key: &str) -> Value;
}

/// Finds nothing.
pub struct NoLookups;

impl Lookups for NoLookups {
    fn find(&mut self, _: Option<&str>, _: usize, _: &str) -> Value {
        Value::Null
    }
}

pub(crate) struct Env<'a> {
    pub stack: &'a mut Vec<Value>,
    pub(super) today: Date,
    pub(super) lookups: &'a mut dyn Lookups,
    pub(super) steps: usize,
}

impl<'a> Env<'a> {
    pub(crate) fn new(stack: &'a mut Vec<Value>, today: Date, lookups: &'a mut dyn Lookups) -> Self {
        Self { stack, today, lookups, steps: 0 }
    }

    /// Goes on to the next source record, with only the item left on the stack.
    pub(crate) fn start_over(&mut self) {
        self.stack.truncate(1);
        self.steps = 0;
    }

    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
    }
}

#[cold]
pub(super) fn too_much_work() -> Value {
    Value::bad("the model takes more than 10 million steps for this; look for loops within loops")
}

/// The steps that it takes to copy a value. Lists and records are shared, not copied.
#[inline]
pub(super) fn weight(value: &Value) -> usize {
    if let Value::Text(text) = value { 1 + text.len() / BYTES_PER_STEP } else { 1 }
}

/// The steps that it takes to compare a value or write it out.
pub(super) fn full_weight(value: &Value) -> usize {
    weight(value) + value.parts().iter().map(full_weight).sum::<usize>()
}
