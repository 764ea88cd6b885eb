//! What a service has shown about the queries that it takes.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::EntityQuery;

#[derive(Clone, Default)]
pub(crate) struct SetHabits {
    pub(crate) refuses_count: bool,
    /// It refuses `or` between conditions on different fields, as older Gateway services do.
    pub(crate) refuses_mixed_or: bool,
    /// How many pages in succession were asked for early and could not be used, as when `$skip` is ignored.
    pub(crate) useless_early_pages: u32,
    /// It refuses a range of keys, or has answered one with other documents than those in it.
    pub(crate) fails_ranges: bool,
    /// In the last range that was read, rounded up.
    pub(crate) rows_per_document: usize,
    /// The paths of the nested fields that are of a complex type, once `$metadata` has been asked.
    pub(crate) records: Option<Vec<String>>,
}

#[derive(Default)]
pub(crate) struct Habits(Mutex<BTreeMap<(String, String), SetHabits>>);

impl Habits {
    pub(crate) fn of(&self, source: &EntityQuery) -> SetHabits {
        self.learn(source, |habits| habits.clone())
    }

    pub(crate) fn learn<T>(&self, source: &EntityQuery, change: impl FnOnce(&mut SetHabits) -> T) -> T {
        let mut sets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        change(sets.entry((source.service.clone(), source.set.clone())).or_default())
    }
}
