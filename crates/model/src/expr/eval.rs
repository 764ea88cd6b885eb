//! Evaluation. It cannot fail: what cannot be computed is a [`Value::Bad`], which spreads to all that uses it.

use std::sync::Arc;

use compact_str::CompactString;

use super::env::{full_weight, too_much_work, weight};
use super::functions::{Function, MAX_TEXT_BYTES, bounded};
use super::lists::Loop;
use super::operators::{Arithmetic, Comparison};
use super::{Env, Table};
use crate::{Value, field, mapper};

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
        env.steps += weight(value);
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
            (Value::List(_) | Value::Record(_), _) | (_, Value::List(_) | Value::Record(_)) => {
                env.steps += full_weight(a) + full_weight(b);
                a.fault().or(b.fault()).map_or_else(|| then(a, b), |reason| Value::Bad(reason.clone()))
            }
            _ => {
                env.steps += weight(a).max(weight(b));
                then(a, b)
            }
        }
    }

    #[inline]
    pub(crate) fn eval(&self, env: &mut Env<'_>) -> Value {
        let value = match self.peek(env.stack) {
            Some(value) => value.clone(),
            None => self.compute(env),
        };
        env.steps += weight(&value);
        if env.is_spent() { too_much_work() } else { value }
    }

    /// For a value that is kept or written out, where a list counts each time that it is shared.
    #[inline]
    pub(crate) fn eval_whole(&self, env: &mut Env<'_>) -> Value {
        let value = self.eval(env);
        if let Value::List(_) | Value::Record(_) = value {
            env.steps += full_weight(&value);
        }
        value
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
            _ if env.is_spent() => too_much_work(),
            Self::Constant(_) | Self::Slot(_) | Self::Field(..) => self.eval(env),
            Self::Member(owner, index) => owner.with(env, |owner| member(owner, *index).clone()),
            Self::List(parts) => Value::List(parts.iter().map(|part| part.eval_whole(env)).collect()),
            Self::Record(parts) => Value::Record(parts.iter().map(|part| part.eval_whole(env)).collect()),
            Self::Not(operand) => operand.with(env, |value| Value::Boolean(!value.is_true())),
            Self::Logic { stop_at, operands } => match operands[0].test(env) {
                Ok(first) if first == *stop_at => Value::Boolean(first),
                Ok(_) => operands[1].test(env).map_or_else(Value::Bad, Value::Boolean),
                Err(reason) => Value::Bad(reason),
            },
            Self::Compare(comparison, operands) => {
                Self::with_both(operands, env, |a, b| Value::Boolean(comparison.holds(a, b)))
            }
            Self::In(operands) => Self::with_both(operands, env, |wanted, list| {
                Value::Boolean(list.parts().iter().any(|element| element.compare(wanted).is_eq()))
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
                    _ if key.is_empty() => {
                        if *key == Value::Absent {
                            Value::Absent
                        } else {
                            Value::Null
                        }
                    }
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
            Self::Given(value) => value.with(env, |value| Value::Boolean(!matches!(value, Value::Absent))),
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
            Self::Between(parts) => between([0, 1, 2].map(|index| parts[index].eval_whole(env))),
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
        let value = part.eval_whole(env);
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
            if text.len() > MAX_TEXT_BYTES {
                env.steps += text.len();
                return bounded(text);
            }
        }
    }
    if given { bounded(text) } else { Value::Absent }
}
