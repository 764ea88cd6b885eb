//! Where the Loader departs from what it ought to hold.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{Expected, OBJECTS};
use crate::Loader;

const LINES_SHOWN: usize = 25;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    pub object: &'static str,
    pub id: String,
    /// `None` when the row ought not to be there.
    pub expected: Option<Value>,
    /// `None` when the Loader lacks the row.
    pub actual: Option<Value>,
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}:", self.object, self.id)?;
        let (expected, actual) = match (&self.expected, &self.actual) {
            (Some(Value::Object(expected)), Some(Value::Object(actual))) => (expected, actual),
            (Some(expected), _) => return write!(out, " missing, ought to be {expected}"),
            (None, actual) => {
                return write!(out, " ought not to be there: {}", actual.as_ref().unwrap_or(&Value::Null));
            }
        };
        let show = |value: Option<&Value>| value.map_or_else(|| "absent".to_owned(), Value::to_string);
        let fields = expected.keys().chain(actual.keys().filter(|field| !expected.contains_key(*field)));
        let mut separator = "";
        for field in fields.filter(|field| expected.get(*field) != actual.get(*field)) {
            write!(
                out,
                "{separator} {field} is {}, ought to be {}",
                show(actual.get(field)),
                show(expected.get(field))
            )?;
            separator = ";";
        }
        Ok(())
    }
}

/// Displays as one line for each of the first differences.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diff {
    pub differences: Vec<Difference>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.differences.is_empty()
    }

    /// Leaves out the other objects, such as debtors after a reconciliation that was not a deep one.
    #[must_use]
    pub fn only(mut self, objects: &[&str]) -> Self {
        self.differences.retain(|difference| objects.contains(&difference.object));
        self
    }

    /// For tests: panics with the differences.
    #[track_caller]
    pub fn assert_empty(&self) {
        assert!(self.is_empty(), "{self}");
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.differences.len() {
            0 => return write!(out, "The Loader equals SAP."),
            1 => write!(out, "1 row differs:")?,
            count => write!(out, "{count} rows differ:")?,
        }
        for difference in self.differences.iter().take(LINES_SHOWN) {
            write!(out, "\n  {difference}")?;
        }
        match self.differences.len().saturating_sub(LINES_SHOWN) {
            0 => Ok(()),
            more => write!(out, "\n  and {more} more"),
        }
    }
}

impl Expected {
    pub fn diff(&self, loader: &Loader) -> Diff {
        let mut differences = Vec::new();
        for object in OBJECTS {
            let mut held = loader.rows(object);
            for (id, row) in self.rows.get(object).into_iter().flatten() {
                let actual = held.remove(id);
                if actual.as_ref() != Some(row) {
                    differences.push(Difference {
                        object,
                        id: id.clone(),
                        expected: Some(row.clone()),
                        actual,
                    });
                }
            }
            for (id, row) in held {
                let expected = match self.tolerated.get(&(object, id.clone())) {
                    Some(None) => continue,
                    Some(Some(last)) if *last == row => continue,
                    Some(last) => last.clone(),
                    None => None,
                };
                differences.push(Difference { object, id, expected, actual: Some(row) });
            }
        }
        Diff { differences }
    }
}
