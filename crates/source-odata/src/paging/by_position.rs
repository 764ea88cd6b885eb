//! `$skip` and next links, for services that cannot filter or sort by key.

use std::collections::HashSet;

use super::{Cursor, Page, Reader, mark};
use crate::client::Reply;
use crate::query::{Ask, Condition};
use crate::{Error, ErrorKind, Paging, Row, Rows};

/// With `$skip`, this many rows are asked for again, so that as many may leave the result between two
/// requests without another being lost.
const OVERLAP: usize = 16;
/// Replies in succession that may end with one row: the first, the overlap, and one after an insert.
const MAX_ENDINGS: usize = 4;

impl Reader<'_> {
    pub(super) fn step_by_position(&self, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
        let by_link = self.source.paging == Paging::Link;
        let skip = cursor.passed.saturating_sub(cursor.overlap);
        let mut unsorted = cursor.unsorted;
        let ask = |unsorted: bool| match &cursor.link {
            Some(link) => Ask::Link(link),
            None => Ask::Rows { condition: &self.condition, sorted: !unsorted, skip, top: !by_link },
        };
        // The last link is no proof of the end, since some servers cap a reply without one. So `$skip` is
        // tried once, and a server that refuses or ignores it is believed.
        let confirming = by_link && cursor.pages > 0 && cursor.link.is_none();
        let reply = match self.fetch(ask(unsorted)) {
            Err(error) if error.kind() == ErrorKind::Refused && confirming => return self.end_of_rows(),
            Err(error) if error.kind() == ErrorKind::Refused && cursor.pages == 0 && !unsorted => {
                unsorted = true;
                self.fetch(ask(unsorted))?
            }
            other => other?,
        };
        let Reply { rows, full } = reply;
        let marks: Vec<u64> = rows.iter().map(|row| mark(row, self.unit())).collect();
        let Some(last) = rows.iter().next_back() else { return Ok((Reply { rows, full }, None)) };
        let is_recent = |unit: &u64| cursor.recent.contains(unit);
        let start = match unsorted {
            true => marks.iter().take_while(|unit| is_recent(unit)).count(),
            false => marks.iter().rposition(is_recent).map_or(0, |at| at + 1),
        };
        let fresh = &marks[start..];
        let ending = mark(last, &self.source.key);
        let stalled = cursor.endings.contains(&ending);
        let looped = fresh.iter().any(|unit| cursor.landmarks.contains(unit));
        if confirming && (looped || stalled) {
            return self.end_of_rows();
        }
        if looped || (stalled && cursor.endings.len() >= MAX_ENDINGS) {
            return Err(self.repeated());
        }
        if cursor.overlap > 0 && start == 0 {
            let set = &self.source.set;
            tracing::warn!(
                "{set} shifted by more than the overlap between two pages, so $skip may have lost rows"
            );
        }

        let mut next = cursor.advanced(fresh.first().copied());
        next.unsorted = unsorted;
        next.passed = skip + rows.len() as u64;
        next.overlap = if by_link || stalled { 0 } else { OVERLAP.min(rows.len() / 2) as u64 };
        next.link = rows.link().filter(|_| by_link).map(str::to_owned);
        next.endings.retain(|_| stalled);
        next.endings.push(ending);
        next.recent.extend(fresh);
        next.recent.dedup();
        next.recent.drain(..next.recent.len().saturating_sub(OVERLAP));
        Ok((Reply { rows: rows.only(start..marks.len()), full }, Some(next)))
    }

    /// A position cannot be trusted to stay at a group's start, so the groups at a reply's edges are read by
    /// their keys.
    pub(super) fn groups_by_position(&self, cursor: &Cursor) -> Result<Page, Error> {
        if cursor.unsorted {
            return self.groups_unsorted(cursor);
        }
        let (Reply { rows, .. }, next) = self.step_by_position(cursor)?;
        if next.as_ref().is_some_and(|next| next.unsorted) {
            return self.groups_unsorted(&Cursor::start(true));
        }
        let (Some(first), Some(last)) = (rows.iter().next(), rows.iter().next_back()) else {
            return Ok(Page::new(Vec::new(), next));
        };
        let offset = rows.range().start;
        let mut inner = offset..offset + self.last_group_start(&rows)?;
        let mut parts = Vec::new();
        if cursor.pages > 0 && offset == 0 && !inner.is_empty() {
            inner.start += rows.iter().take_while(|row: &Row<'_>| self.same_unit(*row, first)).count();
            parts = self.whole_group(first, false)?;
        }
        let tail = self.whole_group(last, false)?;
        parts.push(rows.only(inner));
        parts.extend(tail);
        Ok(Page::new(parts, next))
    }

    /// Unsorted, a group's other rows could be anywhere. So the reply only says which groups to read by key.
    fn groups_unsorted(&self, cursor: &Cursor) -> Result<Page, Error> {
        let (Reply { rows, .. }, mut next) = self.row_by_row(&Condition::Always).step_by_position(cursor)?;
        let mut seen: HashSet<u64> = cursor.last_group.iter().copied().collect();
        let members: Vec<_> = rows.iter().filter(|row| seen.insert(mark(*row, self.unit()))).collect();
        if let (Some(next), Some(last)) = (&mut next, rows.iter().next_back()) {
            next.last_group = vec![mark(last, self.unit())];
        }
        Ok(Page::new(self.whole_groups_unsorted(&members)?, next))
    }

    fn end_of_rows(&self) -> Result<(Reply, Option<Cursor>), Error> {
        let rows = Rows::parse_all(br#"{"value":[]}"#.into(), &self.source.fields)?;
        Ok((Reply { rows, full: false }, None))
    }
}
