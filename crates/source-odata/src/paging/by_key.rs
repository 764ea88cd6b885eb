//! Sorting by the key, and filtering past the last one seen.

use super::{Cursor, Page, Reader, compare, mark};
use crate::client::Reply;
use crate::query::{Ask, Condition};
use crate::{Error, Nested};

impl Reader<'_> {
    pub(super) fn step_by_key(&self, cursor: &Cursor) -> Result<(Reply, Option<Cursor>), Error> {
        let reply = self.fetch_past(cursor)?;
        let next = self.past(reply.rows.iter(), cursor)?;
        Ok((reply, next))
    }

    /// Holds a reply's last group back, so that the next reply has it from its start.
    pub(super) fn groups_by_key(&self, cursor: &Cursor) -> Result<Page, Error> {
        let Reply { rows, full } = self.fetch_past(cursor)?;
        let Some(last) = rows.iter().next_back() else { return Ok(Page::default()) };
        let whole = self.last_group_start(&rows)?;
        if !full {
            // Probably the end, and then one request shows both that and that the last group is whole.
            let row_by_row = self.row_by_row(&Condition::Always);
            let beyond = row_by_row.past(rows.iter(), &Cursor::default())?.unwrap_or_default();
            if row_by_row.fetch_past(&beyond)?.rows.is_empty() {
                return Ok(Page::new(vec![rows], None));
            }
            self.client.sizes.stopped_at(self.source, rows.len());
        }
        if whole == 0 {
            return Ok(Page::new(self.whole_group(last, false)?, self.past(rows.iter(), cursor)?));
        }
        let rows = rows.only(0..whole);
        let next = self.past(rows.iter(), cursor)?;
        Ok(Page::new(vec![rows], next))
    }

    fn fetch_past(&self, cursor: &Cursor) -> Result<Reply, Error> {
        let condition = self.condition.and(&Condition::after(self.source, &cursor.after));
        let reply = self.fetch(Ask::Rows { condition: &condition, sorted: true, skip: 0, top: true })?;
        let known = |unit: u64| cursor.recent.contains(&unit) || cursor.landmarks.contains(&unit);
        if cursor.pages > 0 && reply.rows.iter().any(|row| known(mark(row, self.unit()))) {
            return Err(self.repeated());
        }
        Ok(reply)
    }

    /// The cursor after `rows`, if there are any.
    fn past(&self, rows: Nested<'_>, cursor: &Cursor) -> Result<Option<Cursor>, Error> {
        let unit = self.unit();
        // A server that filters but does not sort would lose rows quietly. It gives itself away by sending
        // the greatest key again.
        let greatest = rows.clone().max_by(|a, b| compare(*a, *b, unit));
        let (Some(first), Some(last), Some(greatest)) =
            (rows.clone().next(), rows.clone().next_back(), greatest)
        else {
            return Ok(None);
        };
        let mut next = cursor.advanced(Some(mark(first, unit)));
        next.after = self.literals(last, unit)?;
        next.recent = vec![mark(last, unit), mark(greatest, unit)];
        next.recent.dedup();
        Ok(Some(next))
    }
}
