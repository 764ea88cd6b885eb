//! Asks for the next key ranges of a read while the current one is on its way.
//!
//! Where a range starts is not known before the one ahead of it has come. So it is asked for by `$skip` from the last
//! known key, a little too early, and is used only if it holds the very row with which the read stands by then. What
//! follows that row is what a request for the keys after it would have given. So the read has one position, and gets
//! the same rows in the same order as without this. A page that does not join on is thrown away.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use duebridge_engine::{Background, Threads};

use super::cursor::Cursor;
use super::read::{PagedRead, mark};
use crate::connection::{Connection, Patience, Reply, says_busy};
use crate::query::{Ask, Condition};
use crate::{EntityQuery, Error, ErrorKind};

/// After so many useless pages in succession, a set is read with one request at a time.
const MOST_USELESS: u32 = 3;
/// One row in so many is asked for twice, so that as many may change between two requests.
const OVERLAP: u64 = 50;
/// About how much memory the early pages may take together.
const MOST_BYTES: usize = 64 << 20;

/// The requests that are under way. Dropping it waits for them.
pub(crate) struct EarlyPages {
    connection: Arc<Connection>,
    threads: Arc<dyn Threads>,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    read: Option<(EntityQuery, Condition)>,
    /// How many rows the last reply had, if it was full.
    length: u64,
    bytes: usize,
    /// At which row of the read it ended. A page may leave its last rows to the next.
    end: u64,
    most_left_over: u64,
    /// Each with the row of the read at which it should start.
    pages: VecDeque<(u64, Background<Result<Reply, Error>>)>,
}

impl EarlyPages {
    pub(crate) fn new(connection: Arc<Connection>, threads: Arc<dyn Threads>) -> Self {
        Self { connection, threads, window: Mutex::default() }
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the pages that are under way, and throws them away.
    pub(crate) fn forget(&self) {
        *self.window() = Window::default();
    }

    /// The first rows past the cursor. `fetch` asks for them, if no early page has them.
    pub(super) fn past(
        &self,
        read: &PagedRead<'_>,
        cursor: &Cursor,
        fetch: impl FnOnce() -> Result<Reply, Error>,
    ) -> Result<Reply, Error> {
        let mut window = self.window();
        let this_read = Some((read.source.clone(), read.condition.clone()));
        if window.read != this_read || cursor.pages == 0 {
            *window = Window { read: this_read, ..Window::default() };
        }
        let Some(row) = cursor.rows else { return fetch() };
        window.most_left_over = window.most_left_over.max(window.end.saturating_sub(row));
        let length = window.length;
        window.pages.retain(|(start, _)| start + length > row);
        let mut first = window.pages.pop_front_if(|(start, _)| *start < row);
        self.ask_ahead(&mut window, read, cursor, first.as_ref().map_or(row, |first| first.0));

        let early = match first.as_mut().and_then(|(_, page)| page.wait()) {
            Some(Err(error)) if says_busy(error.status) || error.kind() == ErrorKind::Authentication => {
                return Err(error);
            }
            early => early.map(|page| page.ok().and_then(|page| rest_of(page, read, cursor))),
        };
        if let Some(early) = &early {
            self.connection.habits.learn(read.source, |habits| {
                habits.useless_early_pages = if early.is_some() { 0 } else { habits.useless_early_pages + 1 };
            });
        }
        let reply = early.flatten().map_or_else(fetch, Ok)?;
        window.length = if reply.full { reply.rows.range().end as u64 } else { 0 };
        window.bytes = reply.rows.body().len();
        window.end = row + reply.rows.len() as u64;
        Ok(reply)
    }

    /// Fills the window behind the page that starts at row `first`.
    fn ask_ahead(&self, window: &mut Window, read: &PagedRead<'_>, cursor: &Cursor, first: u64) {
        let habits = self.connection.habits.of(read.source);
        let overlap = (window.length / OVERLAP).max(window.most_left_over + 2).min(window.length / 2);
        // Without a count, a first page that seems full may well have been the last.
        if overlap == 0
            || (cursor.count.is_none() && cursor.pages < 2)
            || habits.useless_early_pages >= MOST_USELESS
            || (habits.refuses_mixed_or && cursor.after.len() > 1)
        {
            return;
        }
        let condition = read.condition.and(&Condition::after(read.source, &cursor.after));
        let most = (self.connection.concurrency.allowed() - 1).min(MOST_BYTES / window.bytes.max(1));
        while window.pages.len() < most {
            let end = window.pages.back().map_or(first, |last| last.0) + window.length;
            let start = end - overlap;
            let skip = start.saturating_sub(cursor.rows.unwrap_or(0));
            if skip == 0 || cursor.count.is_some_and(|count| count <= end) {
                break;
            }
            let (connection, source, condition) =
                (self.connection.clone(), read.source.clone(), condition.clone());
            let mut page = Background::new(&*self.threads);
            page.start(move || {
                let ask = Ask::Rows { condition: &condition, sorted: true, skip, top: true };
                connection.rows(&source, ask, false, Patience::IfBusy)
            });
            window.pages.push_back((start, page));
        }
    }
}

/// The rows that follow the cursor's last one, if the page holds that, and enough of them.
fn rest_of(Reply { rows, full }: Reply, read: &PagedRead<'_>, cursor: &Cursor) -> Option<Reply> {
    let is_last = |row| cursor.recent.first() == Some(&mark(row, read.unit()));
    let start = rows.iter().position(is_last)?;
    let (start, end) = (start + rows.iter().skip(start).take_while(|row| is_last(*row)).count(), rows.len());
    (start < end && (!full || start <= end / 2)).then(|| Reply { rows: rows.only(start..end), full })
}
