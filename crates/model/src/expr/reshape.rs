//! The functions that take a text or a list apart, or put it together anew.

use std::sync::Arc;

use regex_lite::Regex;

use crate::{Value, field};

#[derive(Debug, Clone)]
pub(crate) enum Reshape {
    Split,
    Matches(Arc<Regex>),
    Flatten,
    Distinct,
    /// Makes a map of a list of pairs.
    ToMap,
}

impl Reshape {
    /// How many times it may have to read its argument.
    pub(super) fn passes(&self) -> usize {
        match self {
            Self::Matches(pattern) => 1 + pattern.as_str().len(),
            _ => 1,
        }
    }

    /// Only `split` has a `separator`. No part of either value is bad.
    pub(super) fn apply(&self, value: &Value, separator: &Value) -> Value {
        match self {
            _ if matches!(value, Value::Absent | Value::Null) => value.clone(),
            Self::Split if separator.is_empty() => Value::bad("`split` was given an empty separator"),
            Self::Split if value.is_empty() => Value::List(Arc::default()),
            Self::Split => Value::List(value.as_str().split(separator.as_str()).map(Value::text).collect()),
            Self::Matches(pattern) => Value::Boolean(pattern.is_match(value.as_str())),
            Self::Flatten => Value::List(value.parts().iter().flat_map(Value::parts).cloned().collect()),
            Self::Distinct => distinct(value.parts()),
            Self::ToMap => to_map(value.parts()),
        }
    }
}

fn distinct(elements: &[Value]) -> Value {
    let mut kept: Vec<usize> = (0..elements.len()).collect();
    kept.sort_by(|&a, &b| elements[a].compare(&elements[b]));
    kept.dedup_by(|a, b| elements[*a].compare(&elements[*b]).is_eq());
    kept.sort_unstable();
    Value::List(kept.into_iter().map(|index| elements[index].clone()).collect())
}

fn to_map(pairs: &[Value]) -> Value {
    fn key(pair: &Value) -> &str {
        field(pair.parts(), 0).as_str()
    }
    let mut pairs: Vec<Value> =
        pairs.iter().filter(|pair| !field(pair.parts(), 1).is_empty()).cloned().collect();
    pairs.sort_by(Value::compare);
    pairs.dedup_by(|a, b| a.compare(b).is_eq());
    if pairs.iter().any(|pair| key(pair).is_empty()) {
        Value::bad(
            "`to_map` was given a value without a key; give it one with `coalesce`, or `filter` it out",
        )
    } else if pairs.windows(2).any(|two| key(&two[0]) == key(&two[1])) {
        Value::bad("`to_map` was given two different values for one key; `filter` the list first")
    } else {
        Value::List(pairs.into())
    }
}
