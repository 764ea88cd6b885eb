//! Evaluation. It cannot fail: what cannot be computed is a [`Value::Bad`], which spreads to all that uses it.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::civil::Date;

use super::Table;
use super::functions::{Function, bounded};
use super::lists::Loop;
use crate::{Value, field, mapper, money};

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
    pub today: Date,
    pub lookups: &'a mut dyn Lookups,
}

#[derive(Debug, Clone)]
pub(crate) enum Expr {
    Constant(Value),
    Slot(usize),
    /// A field of the record in a slot of the stack.
    Field(usize, usize),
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
    Loop(Loop, Box<[Expr; 2]>),
    Table(Arc<Table>, Box<Expr>),
    Lookup {
        pool: Option<String>,
        item: usize,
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
    Today,
}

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

impl Expr {
    /// The value, where it stands somewhere already and needs no copy.
    #[inline]
    fn peek<'a>(&'a self, stack: &'a [Value]) -> Option<&'a Value> {
        match self {
            Self::Constant(value) => Some(value),
            Self::Slot(slot) => Some(field(stack, *slot)),
            Self::Field(slot, index) => Some(member(field(stack, *slot), *index)),
            _ => None,
        }
    }

    /// Applies `then` to the value, unless that is bad.
    #[inline]
    fn with(&self, env: &mut Env<'_>, then: impl FnOnce(&Value) -> Value) -> Value {
        let owned;
        let value = match self.peek(env.stack) {
            Some(value) => value,
            None => {
                owned = self.compute(env);
                &owned
            }
        };
        if let Value::Bad(_) = value { value.clone() } else { then(value) }
    }

    #[inline]
    fn with_both(
        [left, right]: &[Self; 2],
        env: &mut Env<'_>,
        then: impl FnOnce(&Value, &Value) -> Value,
    ) -> Value {
        let owned;
        let (a, b) = match (left.peek(env.stack), right.peek(env.stack)) {
            (Some(a), Some(b)) => (a, b),
            _ => {
                owned = (left.eval(env), right.eval(env));
                (&owned.0, &owned.1)
            }
        };
        match (a, b) {
            (bad @ Value::Bad(_), _) | (_, bad @ Value::Bad(_)) => bad.clone(),
            _ => then(a, b),
        }
    }

    #[inline]
    pub(crate) fn eval(&self, env: &mut Env<'_>) -> Value {
        match self.peek(env.stack) {
            Some(value) => value.clone(),
            None => self.compute(env),
        }
    }

    /// A condition's truth, where empty is false.
    #[inline]
    pub(crate) fn test(&self, env: &mut Env<'_>) -> Result<bool, Arc<str>> {
        match self.eval(env) {
            Value::Bad(reason) => Err(reason),
            value => Ok(value.is_true()),
        }
    }

    fn compute(&self, env: &mut Env<'_>) -> Value {
        match self {
            Self::Constant(_) | Self::Slot(_) | Self::Field(..) => self.eval(env),
            Self::Member(owner, index) => owner.with(env, |owner| member(owner, *index).clone()),
            Self::List(elements) => Value::List(elements.iter().map(|element| element.eval(env)).collect()),
            Self::Record(fields) => Value::Record(fields.iter().map(|field| field.eval(env)).collect()),
            Self::Not(operand) => operand.with(env, |value| Value::Boolean(!value.is_true())),
            Self::Logic { stop_at, operands } => match operands[0].test(env) {
                Ok(first) if first == *stop_at => Value::Boolean(first),
                Ok(_) => operands[1].test(env).map_or_else(Value::Bad, Value::Boolean),
                Err(reason) => Value::Bad(reason),
            },
            Self::Compare(comparison, operands) => {
                Self::with_both(operands, env, |a, b| Value::Boolean(comparison.holds(a, b)))
            }
            Self::In(operands) => Self::with_both(operands, env, |wanted, list| match list.fault() {
                Some(reason) => Value::Bad(reason.clone()),
                None => Value::Boolean(list.parts().iter().any(|element| element.compare(wanted).is_eq())),
            }),
            Self::Arithmetic(operator, operands) => {
                Self::with_both(operands, env, |a, b| operator.apply(a, b))
            }
            Self::Conditional(parts) => match parts[0].test(env) {
                Ok(holds) => parts[if holds { 1 } else { 2 }].eval(env),
                Err(reason) => Value::Bad(reason),
            },
            Self::Call(function, arguments) => match &arguments[..] {
                [only] => only.with(env, |value| function.apply(std::slice::from_ref(value))),
                [a, b] => function.apply(&[a.eval(env), b.eval(env)]),
                many => function.apply(&many.iter().map(|argument| argument.eval(env)).collect::<Vec<_>>()),
            },
            Self::Loop(method, parts) => match parts[0].eval(env) {
                bad @ Value::Bad(_) => bad,
                list => method.run(list, &parts[1], env).unwrap_or_else(Value::Bad),
            },
            Self::Table(table, key) => key.with(env, |key| {
                let found = table.entries.get(key.as_str()).or(table.default.as_ref()).cloned();
                found.unwrap_or_else(|| match key {
                    Value::Absent | Value::Null => key.clone(),
                    _ => Value::bad(&format!(
                        "the table `{}` lacks an entry; add it, or a default",
                        table.name
                    )),
                })
            }),
            Self::Lookup { pool, item, key } => match mapper::key(key, env) {
                Ok(Some(key)) => env.lookups.find(pool.as_deref(), *item, &key),
                Ok(None) => Value::Null,
                Err(reason) => Value::Bad(reason),
            },
            Self::Has(value) => value.with(env, |value| Value::Boolean(!value.is_empty())),
            Self::Given(value) => value.with(env, |value| Value::Boolean(*value != Value::Absent)),
            Self::Size(list) => list.with(env, |list| Value::Integer(list.parts().len() as i64)),
            Self::End { last, list } => list.with(env, |list| {
                if *last { list.parts().last() } else { list.parts().first() }.cloned().unwrap_or_default()
            }),
            Self::Coalesce(choices) => {
                let mut value = Value::Absent;
                for choice in choices {
                    value = choice.eval(env);
                    if !value.is_empty() {
                        break;
                    }
                }
                value
            }
            Self::Between(parts) => between([parts[0].eval(env), parts[1].eval(env), parts[2].eval(env)]),
            Self::Join(separator, parts) => join(separator, parts, env),
            Self::Today => Value::Date(env.today),
        }
    }
}

/// A field of an absent record is absent, and so on for null and bad.
#[inline]
fn member(owner: &Value, index: usize) -> &Value {
    match owner {
        Value::Record(fields) => field(fields, index),
        other => other,
    }
}

/// An empty bound is no bound.
fn between(parts: [Value; 3]) -> Value {
    if let Some(reason) = parts.iter().find_map(Value::fault) {
        return Value::Bad(reason.clone());
    }
    let [value, from, to] = parts;
    Value::Boolean(
        !value.is_empty() && value.compare(&from).is_ge() && (to.is_empty() || value.compare(&to).is_le()),
    )
}

/// Skips empty parts, and is absent only if all parts are.
fn join(separator: &Expr, parts: &[Expr], env: &mut Env<'_>) -> Value {
    let separator = separator.eval(env);
    let (mut text, mut given) = (CompactString::default(), false);
    for part in parts {
        let value = part.eval(env);
        if let Some(reason) = value.fault().or(separator.fault()) {
            return Value::Bad(reason.clone());
        }
        given |= !matches!(value, Value::Absent);
        let pieces = if let Value::List(pieces) = &value { pieces } else { std::slice::from_ref(&value) };
        for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
            if !text.is_empty() {
                text.push_str(separator.as_str());
            }
            piece.write_text(&mut text);
        }
    }
    if given { bounded(text) } else { Value::Absent }
}

impl Comparison {
    #[inline]
    fn holds(self, a: &Value, b: &Value) -> bool {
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
