use std::cmp::Ordering;

use jiff::civil::Date;

use crate::{Cell, Field, Filter, Literal, Row, read_date};

/// Tells the rows that a filter surely does not match. Where SAP may compare in another way than we would, as with
/// time zones, a row passes: one too many is read again, but one too few would be lost.
pub(crate) enum RowTest<'a> {
    All(Vec<Self>),
    Any(Vec<Self>),
    /// The field is one of these texts, or with `false` none of them.
    Text(usize, Vec<&'a str>, bool),
    Flag(usize, bool),
    Day(usize, Date, fn(Ordering) -> bool),
}

impl<'a> RowTest<'a> {
    /// `None` if every row passes.
    pub(crate) fn of(filter: &'a Filter, fields: &[Field]) -> Option<Self> {
        Self::within(filter, fields, false)
    }

    /// Dates in an `or` make a delta. A service may match those against more than the row shows.
    fn within(filter: &'a Filter, fields: &[Field], in_or: bool) -> Option<Self> {
        match filter {
            Filter::And(parts) => {
                let mut tests: Vec<_> =
                    parts.iter().filter_map(|part| Self::within(part, fields, in_or)).collect();
                return if tests.len() > 1 { Some(Self::All(tests)) } else { tests.pop() };
            }
            Filter::Or(parts) => {
                let mut tests = Vec::new();
                for part in parts {
                    match (tests.last_mut(), Self::within(part, fields, true)?) {
                        (Some(Self::Text(known, texts, true)), Self::Text(field, more, true))
                            if *known == field =>
                        {
                            texts.extend(more);
                        }
                        (_, test) => tests.push(test),
                    }
                }
                return if tests.len() == 1 { tests.pop() } else { Some(Self::Any(tests)) };
            }
            _ => {}
        }
        let (name, value) = filter.comparison()?;
        let at = fields.iter().position(|field| field.name == name)?;
        Some(match (filter, value) {
            (Filter::Eq(..), Literal::Text(text)) => Self::Text(at, vec![bare(text)], true),
            (Filter::Ne(..), Literal::Text(text)) => Self::Text(at, vec![text], false),
            (Filter::Eq(..), Literal::Boolean(value)) => Self::Flag(at, *value),
            (Filter::Ne(..), Literal::Boolean(value)) => Self::Flag(at, !value),
            (Filter::Ge(..) | Filter::Gt(..), Literal::Date(day)) if !in_or => {
                Self::Day(at, *day, Ordering::is_ge)
            }
            (Filter::Le(..) | Filter::Lt(..), Literal::Date(day)) if !in_or => {
                Self::Day(at, *day, Ordering::is_le)
            }
            _ => return None,
        })
    }

    pub(crate) fn passes(&self, row: Row<'_>) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.passes(row)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(row)),
            // A row that lacks the field is reported as unreadable later.
            Self::Text(at, ..) if row.cell(*at) == Cell::Missing => true,
            Self::Text(at, texts, true) => {
                let value = bare(row.text(*at).unwrap_or_default());
                texts.iter().any(|text| text.eq_ignore_ascii_case(value))
            }
            Self::Text(at, texts, false) => row.text(*at).is_none_or(|value| !texts.contains(&value)),
            Self::Flag(at, value) => row.cell(*at) != Cell::Boolean(!value),
            Self::Day(at, day, allows) => {
                let read = row.text(*at).and_then(|text| read_date(text).ok()?);
                read.is_none_or(|read| allows(read.cmp(day)))
            }
        }
    }
}

/// SAP's conversions add and drop leading zeros and trailing spaces.
fn bare(text: &str) -> &str {
    text.trim_ascii().trim_start_matches('0')
}
