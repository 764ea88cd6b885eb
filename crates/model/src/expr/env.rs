//! What an expression is evaluated in, and the limit on its work.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};

use jiff::civil::Date;
use typed_arena::Arena;

use crate::{ItemTypeId, RawTypeId, Value};

/// For one raw item or one row. Loops within loops end, but might take years or all memory to do so.
const MAX_STEPS: usize = 10_000_000;
const BYTES_PER_STEP: usize = 8;

/// Where `lookup` finds other items.
pub trait Lookups {
    /// The item's [record](crate::ItemType::record), or [`Value::Null`] if there is none.
    fn find(&mut self, pool: Option<&str>, item: ItemTypeId, key: &str) -> Value;

    /// Whether the source could be read, with every field that the model needs of it.
    fn is_readable(&self, _source: RawTypeId) -> bool {
        true
    }
}

/// Finds nothing.
pub struct NoLookups;

impl Lookups for NoLookups {
    fn find(&mut self, _: Option<&str>, _: ItemTypeId, _: &str) -> Value {
        Value::Null
    }
}

/// Owns what evaluation computes. All else it only points at, so nothing is copied and no count is kept.
#[derive(Default)]
pub(crate) struct Computed {
    /// Enough for most items.
    first: [OnceCell<Value>; 4],
    more: OnceCell<Arena<Value>>,
}

/// Memory that one evaluation leaves to the next.
#[derive(Default)]
pub(crate) struct Buffers {
    stack: Vec<&'static Value>,
    text: String,
}

pub(crate) struct Env<'a> {
    pub stack: Vec<&'a Value>,
    /// Where texts are put together, each after those that it is a part of.
    pub text: String,
    pub(super) today: Date,
    /// The first later day on which something that was evaluated may give another result.
    pub next_change: Option<Date>,
    pub(super) lookups: &'a mut dyn Lookups,
    pub(super) steps: usize,
    computed: &'a Computed,
    unused: std::slice::Iter<'a, OnceCell<Value>>,
    /// The weight of all that is in `computed`, which starting over does not free.
    kept: usize,
}

impl<'a> Env<'a> {
    /// With the item or the raw item on the stack.
    #[inline]
    pub(crate) fn new(
        record: &'a Value,
        computed: &'a Computed,
        Buffers { stack, text }: Buffers,
        today: Date,
        lookups: &'a mut dyn Lookups,
    ) -> Self {
        let mut env = Self {
            stack,
            text,
            today,
            next_change: None,
            lookups,
            steps: 0,
            computed,
            unused: computed.first.iter(),
            kept: 0,
        };
        env.stack.push(record);
        env
    }

    #[inline]
    pub(crate) fn into_buffers(mut self) -> Buffers {
        self.stack.clear();
        // Collecting a vector's own elements keeps its memory.
        Buffers { stack: self.stack.into_iter().map(|_| &ABSENT).collect(), text: self.text }
    }

    /// Goes on to the next source record, with only the item left on the stack.
    #[inline]
    pub(crate) fn start_over(&mut self) {
        self.stack.truncate(1);
        self.steps = if self.kept > MAX_STEPS { self.kept } else { 0 };
    }

    pub(super) fn changes_on(&mut self, day: Option<Date>) {
        if let Some(day) = day.filter(|day| *day > self.today) {
            self.next_change = Some(self.next_change.map_or(day, |known| known.min(day)));
        }
    }

    #[inline(always)]
    pub(super) fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
    }

    /// Charges for a value that is kept or written out, where a list counts each time that it is shared.
    #[inline(always)]
    pub(crate) fn charge(&mut self, value: &'a Value) -> &'a Value {
        self.steps +=
            if let Value::List(_) | Value::Record(_) = value { full_weight(value) } else { weight(value) };
        if self.is_spent() { too_much_work() } else { value }
    }

    #[inline(always)]
    pub(crate) fn keep(&mut self, value: Value) -> &'a Value {
        let weight = weight(&value) + value.parts().len();
        (self.steps, self.kept) = (self.steps + weight, self.kept + weight);
        match self.unused.next() {
            Some(cell) if !self.is_spent() => cell.get_or_init(|| value),
            _ => self.keep_more(value),
        }
    }

    #[inline(never)]
    fn keep_more(&mut self, value: Value) -> &'a Value {
        self.steps = if self.kept > MAX_STEPS { self.steps.max(self.kept) } else { self.steps };
        if self.is_spent() {
            return too_much_work();
        }
        self.computed.more.get_or_init(|| Arena::with_capacity(16)).alloc(value)
    }
}

pub(super) static ABSENT: Value = Value::Absent;
pub(super) static NULL: Value = Value::Null;

#[inline]
pub(crate) fn boolean(value: bool) -> &'static Value {
    static BOTH: [Value; 2] = [Value::Boolean(false), Value::Boolean(true)];
    &BOTH[usize::from(value)]
}

#[inline]
pub(crate) fn empty_list() -> &'static Value {
    static EMPTY: LazyLock<Value> = LazyLock::new(|| Value::List(Arc::default()));
    &EMPTY
}

#[inline]
pub(super) fn small_integer(number: usize) -> Option<&'static Value> {
    static FEW: [Value; 4] = [Value::Integer(0), Value::Integer(1), Value::Integer(2), Value::Integer(3)];
    FEW.get(number)
}

#[cold]
pub(super) fn too_much_work() -> &'static Value {
    static BAD: LazyLock<Value> = LazyLock::new(|| {
        Value::bad("the model takes more than 10 million steps for this; look for loops within loops")
    });
    &BAD
}

/// The steps that it takes to read or copy a value. Lists and records are shared, not copied.
#[inline(always)]
pub(super) fn weight(value: &Value) -> usize {
    if let Value::Text(text) = value { 1 + text.len() / BYTES_PER_STEP } else { 1 }
}

/// The steps that it takes to compare a value or write it out.
pub(super) fn full_weight(value: &Value) -> usize {
    weight(value) + value.parts().iter().map(full_weight).sum::<usize>()
}
