//! Comparison and arithmetic on values.

use std::cmp::Ordering;

use compact_str::CompactString;

use super::functions::bounded;
use crate::{Value, money};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
}

impl Comparison {
    #[inline]
    pub(super) fn holds(self, a: &Value, b: &Value) -> bool {
        match (self, a, b) {
            (Self::Equal, Value::Text(a), Value::Text(b)) => a == b,
            (Self::Equal | Self::NotEqual, ..) => self.allows(a.compare(b)),
            _ => !a.is_empty() && !b.is_empty() && self.allows(a.compare(b)),
        }
    }

    #[inline]
    pub(super) fn allows(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Arithmetic {
    pub(super) fn apply(self, a: &Value, b: &Value) -> Value {
        let result = match (a, b) {
            (Value::Absent, _) | (_, Value::Absent) => return Value::Absent,
            (Value::Text(_), _) | (_, Value::Text(_)) => {
                return bounded(CompactString::new(a.as_str()) + b.as_str());
            }
            (Value::Integer(a), Value::Integer(b)) => match self {
                Self::Add => a.checked_add(*b),
                Self::Subtract => a.checked_sub(*b),
                Self::Multiply => a.checked_mul(*b),
            }
            .map(Value::Integer),
            _ => {
                let (Some(a), Some(b)) = (a.number(), b.number()) else { return Value::Null };
                match self {
                    Self::Add => money::add(a, b),
                    Self::Subtract => money::add(a, -b),
                    Self::Multiply => money::multiply(a, b),
                }
                .map(Value::Decimal)
            }
        };
        result.unwrap_or_else(|| Value::bad("a result has too many digits to be exact"))
    }
}
