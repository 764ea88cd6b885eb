//! Evaluation. It cannot fail: what cannot be computed is a [`Value::Bad`], which spreads to all that uses it.

use std::sync::Arc;

use super::env::{ABSENT, NULL, boolean, full_weight, too_much_work, weight};
use super::functions::Function;
use super::lists::Loop;
use super::operators::{Arithmetic, Comparison};
use super::{Env, Table, key};
use crate::{Value, field};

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
    /// The two functions that nearly every key is made of. They write straight into it.
    Unpad(Box<Expr>),
    Pad(Box<Expr>, usize),
}

/// The value, unless it is bad: then that is the result.
macro_rules! sound {
    ($value:expr) => {
        match $value {
            bad @ Value::Bad(_) => return bad,
            value => value,
        }
    };
}

impl Expr {
    #[inline(always)]
    pub(crate) fn eval<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        match self {
            Self::Field(slot, index) => member(env.stack[*slot], *index),
            Self::Slot(slot) => env.stack[*slot],
            Self::Constant(value) => value,
            _ => self.compute(env),
        }
    }

    /// For a value that is kept or written out, where a list counts each time that it is shared.
    #[inline(always)]
    pub(crate) fn eval_whole<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let value = self.eval(env);
        env.steps +=
            if let Value::List(_) | Value::Record(_) = value { full_weight(value) } else { weight(value) };
        if env.is_spent() { too_much_work() } else { value }
    }

    /// A condition's truth, where empty is false.
    #[inline]
    pub(crate) fn test<'a>(&'a self, env: &mut Env<'a>) -> Result<bool, Arc<str>> {
        match self.eval(env) {
            Value::Bad(reason) => Err(reason.clone()),
            value => Ok(value.is_true()),
        }
    }

    /// The forms that make no new value. The others are apart, so that these need no stack frame to speak of.
    fn compute<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        env.steps += 1;
        match self {
            Self::Member(owner, index) => member(owner.eval(env), *index),
            Self::Not(operand) => boolean(!sound!(operand.eval(env)).is_true()),
            Self::Has(value) => boolean(!sound!(value.eval(env)).is_empty()),
            Self::Given(value) => boolean(!matches!(sound!(value.eval(env)), Value::Absent)),
            Self::Logic { stop_at, operands } => match sound!(operands[0].eval(env)).is_true() {
                first if first == *stop_at => boolean(first),
                _ => boolean(sound!(operands[1].eval(env)).is_true()),
            },
            Self::Conditional(parts) => {
                parts[if sound!(parts[0].eval(env)).is_true() { 1 } else { 2 }].eval(env)
            }
            Self::Compare(comparison, operands) => {
                let (a, b) = (sound!(operands[0].eval(env)), sound!(operands[1].eval(env)));
                let bad = match (a, b) {
                    (Value::Text(_), Value::Text(_)) if weight(a) < 8 => None,
                    _ => examine([a, b], env),
                };
                bad.unwrap_or_else(|| boolean(comparison.holds(a, b)))
            }
            Self::End { last, list } => {
                let elements = sound!(list.eval(env)).parts();
                if *last { elements.last() } else { elements.first() }.unwrap_or(&ABSENT)
            }
            Self::Coalesce(choices) => {
                let mut value = &ABSENT;
                for choice in choices {
                    value = choice.eval(env);
                    if !value.is_empty() {
                        break;
                    }
                }
                value
            }
            Self::Loop(method, parts) => method.run(sound!(parts[0].eval(env)), &parts[1], env),
            Self::Join(..) | Self::Unpad(_) | Self::Pad(..) => self.text(env),
            _ => self.make(env),
        }
    }

    #[inline(never)]
    fn make<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let value = match self {
            _ if env.is_spent() => return too_much_work(),
            Self::List(parts) => Value::List(parts.iter().map(|part| part.eval_whole(env).clone()).collect()),
            Self::Record(parts) => {
                Value::Record(parts.iter().map(|part| part.eval_whole(env).clone()).collect())
            }
            Self::In(operands) => {
                let [wanted, list] = [operands[0].eval(env), operands[1].eval(env)];
                let found = || boolean(list.parts().iter().any(|element| element.compare(wanted).is_eq()));
                return examine([wanted, list], env).unwrap_or_else(found);
            }
            Self::Between(parts) => {
                let [value, from, to] = [0, 1, 2].map(|index| parts[index].eval(env));
                // An empty bound is no bound.
                let within = || value.compare(from).is_ge() && (to.is_empty() || value.compare(to).is_le());
                return examine([value, from, to], env)
                    .unwrap_or_else(|| boolean(!value.is_empty() && within()));
            }
            Self::Arithmetic(operator, operands) => {
                operator.apply(sound!(operands[0].eval(env)), sound!(operands[1].eval(env)))
            }
            Self::Call(function, arguments) => {
                let mut values = [&ABSENT; Function::MAX_ARGUMENTS];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = sound!(argument.eval(env));
                    env.steps += weight(value);
                }
                function.apply(&values[..arguments.len()])
            }
            Self::Table(table, key) => {
                let key = sound!(key.eval_whole(env));
                match (table.entries.get(key.as_str()).or(table.default.as_ref()), key) {
                    (Some(found), _) => return found,
                    (None, Value::Absent) => return key,
                    (None, _) if key.is_empty() => return &NULL,
                    _ => Value::bad(&format!(
                        "the table `{}` lacks an entry; add it, or a default",
                        table.name
                    )),
                }
            }
            Self::Lookup { pool, item, key: parts } => match key(parts, env) {
                Ok(Some(key)) => env.lookups.find(pool.as_deref(), *item, &key),
                Ok(None) => return &NULL,
                Err(reason) => Value::Bad(reason),
            },
            Self::Size(list) => Value::Integer(sound!(list.eval(env)).parts().len() as i64),
            Self::Today => Value::Date(env.today),
            _ => return self.eval(env),
        };
        env.keep(value)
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

/// Charges for reading the values whole, and gives the bad result that follows if any part of them is bad.
#[inline(never)]
fn examine<'a, const N: usize>(values: [&'a Value; N], env: &mut Env<'a>) -> Option<&'a Value> {
    if env.is_spent() {
        return Some(too_much_work());
    }
    env.steps += values.into_iter().map(full_weight).sum::<usize>();
    values.into_iter().find_map(Value::fault).map(|reason| env.keep(Value::Bad(reason.clone())))
}
