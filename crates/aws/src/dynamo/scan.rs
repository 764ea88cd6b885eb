//! Reads a space in key order, although its records are spread over several partitions.

use std::collections::VecDeque;

use duebridge_engine::store::{Record, StoreError};

use super::table::{Item, Table};
use super::{in_lanes, large};

/// Asked for beyond a partition's even share, so that one round is usually enough.
const SPARE: usize = 16;
const MOST_PER_QUERY: usize = 10_000;

struct Cursor {
    partition: String,
    read: VecDeque<Item>,
    after: Option<String>,
    at_end: bool,
}

pub(super) fn scan(
    table: &Table,
    partitions: Vec<String>,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<Record>, StoreError> {
    // DynamoDB refuses to start outside the range that it is asked for.
    let after = match after {
        Some(after) if after.is_empty() || after < prefix => None,
        Some(after) if !after.starts_with(prefix) => return Ok(Vec::new()),
        within => within.map(str::to_owned),
    };
    let cursor = |partition| Cursor { partition, read: VecDeque::new(), after: after.clone(), at_end: false };
    let mut cursors: Vec<Cursor> = partitions.into_iter().map(cursor).collect();
    let mut records = Vec::new();
    while records.len() < limit {
        let wanted = limit - records.len();
        let share = (wanted / cursors.len()).saturating_add(SPARE).min(wanted).min(MOST_PER_QUERY);
        let drained: Vec<_> =
            cursors.iter_mut().filter(|cursor| cursor.read.is_empty() && !cursor.at_end).collect();
        in_lanes(drained, |_, cursor| cursor.fill(table, prefix, share))?;
        let waiting = cursors.iter_mut().map(|cursor| &mut cursor.read).filter(|read| !read.is_empty());
        let first = waiting.min_by(|one, other| one[0].key().cmp(other[0].key()));
        let Some(item) = first.and_then(VecDeque::pop_front) else { break };
        let key = item.key().to_owned();
        records.extend(large::value_of(table, item)?.map(|value| (key, value)));
    }
    Ok(records)
}

impl Cursor {
    fn fill(&mut self, table: &Table, prefix: &str, limit: usize) -> Result<(), StoreError> {
        while self.read.is_empty() && !self.at_end {
            let page = table.query(&self.partition, prefix, self.after.as_deref(), limit)?;
            self.after = page.last.map(|last| last.key().to_owned());
            self.at_end = self.after.is_none();
            self.read = page.items.into();
        }
        Ok(())
    }
}
