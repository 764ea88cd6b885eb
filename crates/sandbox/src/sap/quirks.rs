//! The ways in which a service breaks OData's rules, each taken from a report about a real system.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// All are off by default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// The entity sets that have these quirks, by their standard names. None means all.
    pub sets: BTreeSet<String>,
    /// Of the documents that a request matches, the last comes second: 1, 90, 2, 3.
    pub ignores_orderby: bool,
    /// Replies show numbers without leading zeros, while a filter still compares with the padded text.
    pub drops_zeros: bool,
    /// Every comparison with the company code holds.
    pub ignores_company_code: bool,
    /// A filter with `or` between different fields draws a 400.
    pub refuses_or_across_fields: bool,
    /// A request for a count draws a 400.
    pub refuses_count: bool,
    /// Any page that holds this document, account, partner or plan draws a 500.
    pub failing_document: Option<u64>,
    pub twin: Option<Twin>,
}

/// The first row of a document comes twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Twin {
    pub document: u64,
    /// The second row's amount in the currency's smallest unit. Without one, the rows are identical.
    pub units: Option<i64>,
}

static NONE: Quirks = Quirks {
    sets: BTreeSet::new(),
    ignores_orderby: false,
    drops_zeros: false,
    ignores_company_code: false,
    refuses_or_across_fields: false,
    refuses_count: false,
    failing_document: None,
    twin: None,
};

impl Quirks {
    pub(super) fn of(&self, set: &str) -> &Self {
        if self.sets.is_empty() || self.sets.contains(set) { self } else { &NONE }
    }
}
