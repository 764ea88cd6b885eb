//! Evaluation. It cannot fail: what cannot be computed is a [`Value::Bad`], which spreads to all that uses it.
//!
//! The `inline` attributes here and on the rest of a row's path are measured: with only plain `#[inline]`, a first
//! run takes 7% more instructions.

use std::sync::Arc;

use super::compiled::{Among, Expr, Is};
use super::env::{ABSENT, NULL, boolean, full_weight, small_integer, too_much_work, weight};
use super::functions::Function;
use super::lists;
use super::operators::Comparison;
use super::{Env, key};
use crate::{Value, field, money};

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
            _ => self.compute(env),
        }
    }

    #[inline(always)]
    pub(crate) fn eval_charged<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let value = self.eval(env);
        env.charge(value)
    }

    /// A condition's truth, where empty is false.
    #[inline(always)]
    pub(crate) fn test<'a>(&'a self, env: &mut Env<'a>) -> Result<bool, Arc<str>> {
        match self.eval(env) {
            Value::Boolean(truth) => Ok(*truth),
            Value::Bad(reason) => Err(reason.clone()),
            _ => Ok(false),
        }
    }

    /// Only jumps: each form has a function of its own, so that it saves no registers for the others' sake.
    #[inline(never)]
    fn compute<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        env.steps += 1;
        match self {
            Self::Constant(value) => value,
            Self::Is(is) => is.test(env),
            Self::Among(among) => among.test(env),
            Self::Member(owner, index) => member_of(owner, *index, env),
            Self::Not(operand) => unary(operand, env, |value| boolean(!value.is_true())),
            Self::Has(operand) => unary(operand, env, |value| boolean(!value.is_empty())),
            Self::Given(operand) => unary(operand, env, |value| boolean(!matches!(value, Value::Absent))),
            Self::End { last: false, list } => {
                unary(list, env, |list| list.parts().first().unwrap_or(&ABSENT))
            }
            Self::End { last: true, list } => unary(list, env, |list| list.parts().last().unwrap_or(&ABSENT)),
            Self::Size(list) => size(list, env),
            Self::Logic { stop_at, operands } => logic(*stop_at, operands, env),
            Self::Conditional(parts) => conditional(parts, env),
            Self::Compare(comparison, operands) => compare(*comparison, operands, env),
            Self::Coalesce(choices) => coalesce(choices, env),
            Self::Money(arguments) => in_currency(arguments, env),
            Self::Loop(method, parts) => lists::run(*method, parts, env),
            Self::Unpad(operand) => super::text::unpadded(operand, env),
            Self::Join(..) | Self::Pad(..) => self.text(env),
            _ => self.make(env),
        }
    }

    /// The rarer forms.
    #[inline(never)]
    fn make<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let value = match self {
            _ if env.is_spent() => return too_much_work(),
            Self::List(parts) => {
                Value::List(parts.iter().map(|part| part.eval_charged(env).clone()).collect())
            }
            Self::Record(parts) => {
                Value::Record(parts.iter().map(|part| part.eval_charged(env).clone()).collect())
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
            Self::Reshape(reshape, arguments) => {
                let [value, separator] = [arguments[0].eval(env), arguments[1].eval(env)];
                env.steps += weight(value) * reshape.passes();
                match examine([value, separator], env) {
                    Some(bad) => return bad,
                    None => reshape.apply(value, separator),
                }
            }
            Self::Table(table, key) => {
                let key = sound!(key.eval_charged(env));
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
            Self::Today => {
                env.changes_on(env.today.tomorrow().ok());
                Value::Date(env.today)
            }
            Self::ComparedToday => Value::Date(env.today),
            Self::Edge { date, on_the_day, day_after } => {
                let value = date.eval(env);
                if let Value::Date(date) = value {
                    env.changes_on(on_the_day.then_some(*date));
                    env.changes_on(date.tomorrow().ok().filter(|_| *day_after));
                }
                return value;
            }
            Self::Try(choices) => {
                let value = choices[0].eval(env);
                return if value.fault().is_some() { choices[1].eval(env) } else { value };
            }
            Self::Readable(sources) => {
                return boolean(sources.iter().all(|&raw| env.lookups.is_readable(raw)));
            }
            _ => return self.eval(env),
        };
        env.keep(value)
    }
}

impl Among {
    #[inline(never)]
    fn test<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        let wanted = sound!(self.wanted.eval(env));
        env.steps += weight(wanted);
        let text = if self.unpads { crate::unpad(wanted.as_str().trim_ascii()) } else { wanted.as_str() };
        boolean(self.codes.iter().any(|code| **code == *text))
    }
}

impl Is {
    #[inline(never)]
    fn test<'a>(&'a self, env: &mut Env<'a>) -> &'a Value {
        match member(env.stack[self.slot], self.index) {
            Value::Text(text) => boolean((**text == *self.text) == self.equal),
            bad @ Value::Bad(_) => bad,
            _ => boolean(self.text.is_empty() == self.equal),
        }
    }
}

#[inline(never)]
fn member_of<'a>(owner: &'a Expr, index: usize, env: &mut Env<'a>) -> &'a Value {
    member(owner.eval(env), index)
}

#[inline(never)]
fn unary<'a>(operand: &'a Expr, env: &mut Env<'a>, apply: impl Fn(&'a Value) -> &'a Value) -> &'a Value {
    apply(sound!(operand.eval(env)))
}

#[inline(never)]
fn size<'a>(list: &'a Expr, env: &mut Env<'a>) -> &'a Value {
    let size = sound!(list.eval(env)).parts().len();
    small_integer(size).unwrap_or_else(|| env.keep(Value::Integer(size as i64)))
}

#[inline(never)]
fn logic<'a>(stop_at: bool, [first, second]: &'a [Expr; 2], env: &mut Env<'a>) -> &'a Value {
    if sound!(first.eval(env)).is_true() == stop_at {
        return boolean(stop_at);
    }
    boolean(sound!(second.eval(env)).is_true())
}

#[inline(never)]
fn conditional<'a>([condition, then, otherwise]: &'a [Expr; 3], env: &mut Env<'a>) -> &'a Value {
    if sound!(condition.eval(env)).is_true() { then.eval(env) } else { otherwise.eval(env) }
}

#[inline(never)]
fn compare<'a>(comparison: Comparison, [a, b]: &'a [Expr; 2], env: &mut Env<'a>) -> &'a Value {
    let (a, b) = (sound!(a.eval(env)), sound!(b.eval(env)));
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => boolean(comparison.allows(a.cmp(b))),
        (Value::Text(_), Value::Text(_)) if weight(a) < 8 => boolean(comparison.holds(a, b)),
        _ => examine([a, b], env).unwrap_or_else(|| boolean(comparison.holds(a, b))),
    }
}

#[inline(never)]
fn coalesce<'a>(choices: &'a [Expr], env: &mut Env<'a>) -> &'a Value {
    let mut value = &ABSENT;
    for choice in choices {
        value = choice.eval(env);
        if !value.is_empty() {
            break;
        }
    }
    value
}

#[inline(never)]
fn in_currency<'a>([amount, currency]: &'a [Expr; 2], env: &mut Env<'a>) -> &'a Value {
    let (amount, currency) = (sound!(amount.eval(env)), sound!(currency.eval(env)).as_str());
    match (amount, amount.number()) {
        (Value::Decimal(number), _) if money::is_in_currency(number, currency) => amount,
        (_, Some(number)) => env.keep(Value::Decimal(money::in_currency(number, currency))),
        _ => amount,
    }
}

/// A field of an absent record is absent, and so on for null and bad.
#[inline(always)]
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
