//! The methods that evaluate an expression for each element of a list. An empty value is an empty list.

use super::Env;
use super::compiled::{Expr, Loop};
use super::env::{ABSENT, NULL, boolean, empty_list, full_weight, too_much_work, weight};
use super::operators::Arithmetic;
use crate::Value;

static ZERO: Value = Value::Integer(0);

/// A bad value ends a loop.
type Step<'a, T = &'a Value> = Result<T, &'a Value>;

#[inline(always)]
fn apply<'a>(body: &'a Expr, element: &'a Value, env: &mut Env<'a>) -> Step<'a> {
    env.steps += 1;
    if env.is_spent() {
        return Err(too_much_work());
    }
    env.stack.push(element);
    let value = body.eval(env);
    env.stack.pop();
    if let Value::Bad(_) = value { Err(value) } else { Ok(value) }
}

/// The body's value for each element.
fn all_values<'a>(body: &'a Expr, elements: &'a [Value], env: &mut Env<'a>) -> Step<'a, Vec<&'a Value>> {
    elements
        .iter()
        .map(|element| apply(body, element, env).inspect(|value| env.steps += full_weight(value)))
        .collect()
}

/// `parts` are the list and the body.
#[inline(always)]
pub(super) fn run<'a>(method: Loop, parts: &'a [Expr; 2], env: &mut Env<'a>) -> &'a Value {
    match method {
        Loop::Filter => over(method, parts, env, |_, list, body, env| filter(list, body, env)),
        Loop::Find | Loop::Exists | Loop::All => over(method, parts, env, Loop::search),
        Loop::Sum | Loop::Min | Loop::Max => over(method, parts, env, Loop::fold),
        Loop::Map | Loop::Count | Loop::SortBy | Loop::GroupBy => over(method, parts, env, Loop::arrange),
    }
}

#[inline(never)]
fn over<'a>(
    method: Loop,
    [list, body]: &'a [Expr; 2],
    env: &mut Env<'a>,
    run: impl Fn(Loop, &'a Value, &'a Expr, &mut Env<'a>) -> Step<'a>,
) -> &'a Value {
    match list.eval(env) {
        bad @ Value::Bad(_) => bad,
        list => run(method, list, body, env).unwrap_or_else(|bad| bad),
    }
}

impl Loop {
    #[inline(always)]
    fn search<'a>(self, list: &'a Value, body: &'a Expr, env: &mut Env<'a>) -> Step<'a> {
        let sought = self != Self::All;
        for element in list.parts() {
            if apply(body, element, env)?.is_true() == sought {
                return Ok(if self == Self::Find { element } else { boolean(sought) });
            }
        }
        Ok(if self == Self::Find { &ABSENT } else { boolean(!sought) })
    }

    #[inline(always)]
    fn fold<'a>(self, list: &'a Value, body: &'a Expr, env: &mut Env<'a>) -> Step<'a> {
        let mut result = &NULL;
        for element in list.parts() {
            let value = apply(body, element, env)?;
            if self != Self::Sum {
                env.steps += full_weight(value);
            }
            result = match self {
                Self::Sum if matches!((result, value), (Value::Null, Value::Decimal(_))) => value,
                _ if let Some(reason) = value.fault() => return Err(env.keep(Value::Bad(reason.clone()))),
                _ if value.is_empty() => continue,
                _ if result.is_empty() => value,
                Self::Sum => match env.keep(Arithmetic::Add.apply(result, value)) {
                    bad @ Value::Bad(_) => return Err(bad),
                    sum => sum,
                },
                _ if value.compare(result).is_lt() == (self == Self::Min) => value,
                _ => continue,
            };
        }
        Ok(if self == Self::Sum && result.is_empty() { &ZERO } else { result })
    }

    #[inline(never)]
    fn arrange<'a>(self, list: &'a Value, body: &'a Expr, env: &mut Env<'a>) -> Step<'a> {
        let elements = list.parts();
        let values = all_values(body, elements, env)?;
        let result = match self {
            Self::Map => Value::List(values.into_iter().cloned().collect()),
            Self::Count => Value::Integer(values.iter().filter(|value| value.is_true()).count() as i64),
            _ if let Some(reason) = values.iter().find_map(|value| value.fault()) => {
                Value::Bad(reason.clone())
            }
            _ => {
                env.steps += elements.iter().map(weight).sum::<usize>();
                let mut order: Vec<usize> = (0..values.len()).collect();
                order.sort_by(|&a, &b| values[a].compare(values[b]));
                let picked =
                    |indexes: &[usize]| Value::List(indexes.iter().map(|&i| elements[i].clone()).collect());
                if self == Self::SortBy {
                    return Ok(env.keep(picked(&order)));
                }
                let mut groups: Vec<&[usize]> =
                    order.chunk_by(|&a, &b| values[a].compare(values[b]).is_eq()).collect();
                groups.sort_by_key(|group| group[0]);
                Value::List(groups.into_iter().map(picked).collect())
            }
        };
        Ok(env.keep(result))
    }
}

#[inline(always)]
fn filter<'a>(list: &'a Value, body: &'a Expr, env: &mut Env<'a>) -> Step<'a> {
    // Most filters keep all or nothing, and then no list is made.
    let (elements, mut kept) = (list.parts(), None::<Vec<Value>>);
    for (index, element) in elements.iter().enumerate() {
        env.steps += weight(element);
        match (apply(body, element, env)?.is_true(), &mut kept) {
            (true, Some(kept)) => kept.push(element.clone()),
            (false, None) => kept = Some(elements[..index].to_vec()),
            _ => {}
        }
    }
    Ok(match kept {
        None if !elements.is_empty() => list,
        Some(kept) if !kept.is_empty() => env.keep(Value::List(kept.into())),
        _ => empty_list(),
    })
}
