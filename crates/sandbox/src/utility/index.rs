//! The secondary indexes on items, by which a delta is answered without a search of all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::records::Receivable;

/// Documents by a value of one of their fields. An entry is never removed, so it may be out of date.
#[derive(Debug, Clone)]
pub(crate) struct Index<K>(BTreeMap<K, BTreeSet<u64>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Index<K> {
    fn add(&mut self, value: K, document: u64) {
        self.0.entry(value).or_default().insert(document);
    }

    /// The documents of each value in the range.
    pub fn within(&self, values: RangeInclusive<K>) -> impl Iterator<Item = &BTreeSet<u64>> {
        self.0.range(values).map(|(_, documents)| documents)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Indexes {
    pub posted: Index<Date>,
    pub cleared: Index<Date>,
    pub account: Index<u64>,
    /// Documents with a clearing that was reset.
    pub reopened: BTreeSet<u64>,
}

impl Indexes {
    pub fn note(&mut self, document: u64, item: &Receivable) {
        self.posted.add(item.posting_date, document);
        self.account.add(item.account.account, document);
        item.clearings().for_each(|clearing| self.cleared.add(clearing.date, document));
        if item.subs.iter().any(|sub| sub.reset) {
            self.reopened.insert(document);
        }
    }
}
