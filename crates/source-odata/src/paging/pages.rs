//! Cuts a read into pages, none of which ends inside a group.

use std::collections::HashSet;

use super::by_key::{fetch_past, past};
use super::by_position::step_by_position;
use super::cursor::Cursor;
use super::groups::{last_group_start, step, whole_group, whole_groups_unsorted};
use super::read::{PagedRead, mark};
use crate::checks::is_sorted;
use crate::connection::Reply;
use crate::query::Condition;
use crate::{Error, Paging, Row, Rows};

#[derive(Debug, Default)]
pub struct Page {
    /// None of them is empty, but there may be none, also before the end.
    pub parts: Vec<Rows>,
    /// `None` at the end.
    pub next: Option<Cursor>,
    /// How many rows came although the filter excludes them, and were left out.
    pub excluded: usize,
}

impl Page {
    pub(super) fn new(mut parts: Vec<Rows>, next: Option<Cursor>) -> Self {
        parts.retain(|part| !part.is_empty());
        Self { parts, next, excluded: 0 }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.parts.iter().flatten()
    }
}

pub(super) fn cut_page(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Page, Error> {
    match (read.source.paging, read.grouped) {
        (Paging::Key, true) => groups_by_key(read, cursor),
        (_, true) => groups_by_position(read, cursor),
        (_, false) => {
            let (reply, next) = step(read, cursor)?;
            Ok(Page::new(vec![reply.rows], next))
        }
    }
}

/// Holds a reply's last group back, so that the next reply has it from its start.
fn groups_by_key(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Page, Error> {
    let reply = fetch_past(read, cursor)?;
    let is_all = read.is_all(&reply);
    let Reply { rows, full } = reply;
    let Some(last) = rows.iter().next_back() else { return Ok(Page::default()) };
    let whole = last_group_start(read, &rows)?;
    if !full {
        // Probably the end, and then one request shows both that and that the last group is whole.
        let row_by_row = read.row_by_row(&Condition::Always);
        let beyond = past(&row_by_row, rows.iter(), &Cursor::default())?.unwrap_or_default();
        if is_all || fetch_past(&row_by_row, &beyond)?.rows.is_empty() {
            return Ok(Page::new(vec![rows], None));
        }
        read.connection.sizes.stopped_at(read.source, rows.len());
    }
    if whole == 0 {
        return Ok(Page::new(whole_group(read, last, false)?, past(read, rows.iter(), cursor)?));
    }
    let rows = rows.only(0..whole);
    let next = past(read, rows.iter(), cursor)?;
    Ok(Page::new(vec![rows], next))
}

/// A position cannot be trusted to stay at a group's start, so the groups at a reply's edges are read by
/// their keys.
fn groups_by_position(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Page, Error> {
    if cursor.unsorted {
        return groups_unsorted(read, cursor);
    }
    let (Reply { rows, .. }, next) = step_by_position(read, cursor)?;
    // A service may also ignore `$orderby` without refusing it.
    if next.as_ref().is_some_and(|next| next.unsorted) || !is_sorted(read.source, &rows, read.unit()) {
        return groups_unsorted(read, &Cursor::start(true));
    }
    let (Some(first), Some(last)) = (rows.iter().next(), rows.iter().next_back()) else {
        return Ok(Page::new(Vec::new(), next));
    };
    let mut inner = 0..last_group_start(read, &rows)?;
    let mut parts = Vec::new();
    if cursor.pages > 0 && rows.range().start == 0 && !inner.is_empty() {
        inner.start += rows.iter().take_while(|row: &Row<'_>| read.same_unit(*row, first)).count();
        parts = whole_group(read, first, false)?;
    }
    let tail = whole_group(read, last, false)?;
    parts.push(rows.only(inner));
    parts.extend(tail);
    Ok(Page::new(parts, next))
}

/// Unsorted, a group's other rows could be anywhere. So the reply only says which groups to read by key.
fn groups_unsorted(read: &PagedRead<'_>, cursor: &Cursor) -> Result<Page, Error> {
    let (Reply { rows, .. }, mut next) = step_by_position(&read.row_by_row(&Condition::Always), cursor)?;
    let mut seen: HashSet<u64> = cursor.last_group.iter().copied().collect();
    let members: Vec<_> = rows.iter().filter(|row| seen.insert(mark(*row, read.unit()))).collect();
    if let (Some(next), Some(last)) = (&mut next, rows.iter().next_back()) {
        next.last_group = vec![mark(last, read.unit())];
    }
    Ok(Page::new(whole_groups_unsorted(read, &members)?, next))
}
