//! Comparison and arithmetic on values.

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
        let equal = || match (a, b) {
            (Value::Text(a), Value::Text(b)) => a.len() == b.len() && (a.is_empty() || a == b),
            _ => a.compare(b).is_eq(),
        };
        match self {
            Self::Equal => equal(),
            Self::NotEqual => !equal(),
            _ if a.is_empty() || b.is_empty() => false,
            Self::Less => a.compare(b).is_lt(),
            Self::LessOrEqual => a.compare(b).is_le(),
            Self::Greater => a.compare(b).is_gt(),
            Self::GreaterOrEqual => a.compare(b).is_ge(),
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
