//! The methods that evaluate an expression for each element of a list. An empty value is an empty list.

use std::sync::Arc;

use super::env::weight;
use super::operators::Arithmetic;
use super::{Env, Expr};
use crate::Value;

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

impl Loop {
    pub(super) fn run(self, list: Value, body: &Expr, env: &mut Env<'_>) -> Result<Value, Arc<str>> {
        let elements = list.parts();
        let mut each = |element: &Value| {
            env.steps += weight(element);
            env.stack.push(element.clone());
            let value = body.eval_whole(env);
            env.stack.pop();
            match value {
                Value::Bad(reason) => Err(reason),
                value => Ok(value),
            }
        };
        match self {
            Self::Filter => {
                // Most filters keep everything, and then the list is not copied.
                let mut kept: Option<Vec<Value>> = None;
                for (index, element) in elements.iter().enumerate() {
                    match (each(element)?.is_true(), &mut kept) {
                        (true, Some(kept)) => kept.push(element.clone()),
                        (false, None) => kept = Some(elements[..index].to_vec()),
                        _ => {}
                    }
                }
                Ok(match kept {
                    None if !elements.is_empty() => list,
                    kept => Value::List(kept.unwrap_or_default().into()),
                })
            }
            Self::Find | Self::Exists | Self::All => {
                let sought = self != Self::All;
                for element in elements {
                    if each(element)?.is_true() == sought {
                        return Ok(if self == Self::Find { element.clone() } else { Value::Boolean(sought) });
                    }
                }
                Ok(if self == Self::Find { Value::Absent } else { Value::Boolean(!sought) })
            }
            Self::Map => Ok(Value::List(elements.iter().map(each).collect::<Result<_, _>>()?)),
            Self::Count => {
                let count =
                    elements.iter().map(|element| each(element).map(|value| i64::from(value.is_true())));
                count.sum::<Result<_, _>>().map(Value::Integer)
            }
            Self::Sum | Self::Min | Self::Max => {
                let mut result = Value::Null;
                for element in elements {
                    let value = each(element)?;
                    result = match self {
                        _ if let Some(reason) = value.fault() => return Err(reason.clone()),
                        _ if value.is_empty() => continue,
                        _ if result.is_empty() => value,
                        Self::Sum => match Arithmetic::Add.apply(&result, &value) {
                            Value::Bad(reason) => return Err(reason),
                            sum => sum,
                        },
                        _ if value.compare(&result).is_lt() == (self == Self::Min) => value,
                        _ => continue,
                    };
                }
                Ok(if self == Self::Sum && result.is_empty() { Value::Integer(0) } else { result })
            }
            Self::SortBy | Self::GroupBy => {
                let keys = elements.iter().map(each).collect::<Result<Vec<_>, _>>()?;
                if let Some(reason) = keys.iter().find_map(Value::fault) {
                    return Err(reason.clone());
                }
                let mut order: Vec<usize> = (0..keys.len()).collect();
                order.sort_by(|&a, &b| keys[a].compare(&keys[b]));
                let picked =
                    |indexes: &[usize]| Value::List(indexes.iter().map(|&i| elements[i].clone()).collect());
                if self == Self::SortBy {
                    return Ok(picked(&order));
                }
                let mut groups: Vec<&[usize]> =
                    order.chunk_by(|&a, &b| keys[a].compare(&keys[b]).is_eq()).collect();
                groups.sort_by_key(|group| group[0]);
                Ok(Value::List(groups.into_iter().map(picked).collect()))
            }
        }
    }
}
