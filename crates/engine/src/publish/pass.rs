//! Where a pass finds its work: pending marks, rows in trouble, or every item.

use duebridge_model::Value;
use duebridge_model::codec::Reader;
use duebridge_ports::Changes;

use super::{Commit, Publisher, Seen};
use crate::{CHUNK, Error, RowState, Work, spaces};

fn unread(_: &[Value]) -> Seen {
    Seen::No
}

impl Publisher {
    /// One whole pass, for a caller that keeps no position of its own. The counts are in [`Publisher::state`].
    pub fn publish(&mut self) -> Result<(), Error> {
        self.begin(Commit::default())?;
        self.flush()?;
        let review =
            format!("{} {:?} {:?}", self.model().fingerprint(), self.rows, self.settings.intermediate_states);
        if self.state.reviewed != review {
            for row_type in self.rows.clone() {
                self.doubt(row_type, ("", None), &|_| false)?;
            }
            self.state.reviewed = review;
            self.commit(Commit::default())?;
        }
        for row_type in self.rows.clone() {
            while self.plan_pending(row_type, &unread)? {}
            let mut after = None;
            while self.settings.retry_rejected
                && let Some(last) = self.plan_troubled(row_type, after.as_deref())?
            {
                after = Some(last);
            }
            self.flush()?;
        }
        self.rows.clone().into_iter().rev().try_for_each(|row_type| self.remove(row_type))
    }

    /// Plans some of the pending items, and says whether there may be more.
    pub fn plan_pending(&mut self, row_type: usize, seen: &dyn Fn(&[Value]) -> Seen) -> Result<bool, Error> {
        let object = self.ledgers.object(row_type).to_owned();
        // A parent's arrival marks its children.
        self.make_way(&object, &[])?;
        self.wake_readers()?;
        let space = self.ledgers.spaces.pending(&object);
        let marks = self.store().scan(&space, "", None, CHUNK)?;
        let (mut keys, mut read) = (Vec::new(), Vec::new());
        for marks in marks.chunk_by(|a, b| spaces::marked_key(&a.0) == spaces::marked_key(&b.0)) {
            keys.push(spaces::marked_key(&marks[0].0));
            read.push(marks.iter().any(|(_, pass)| Reader::new(pass).number() == Ok(self.state.pass)));
        }
        if keys.is_empty() {
            return Ok(false);
        }
        let mut commit = Commit { work: self.work(row_type, &keys)?, ..Commit::default() };
        commit.work.iter_mut().zip(read).for_each(|(work, read)| work.read = read);
        let cleared = commit.after.then(&space);
        marks.iter().for_each(|(mark, _)| cleared.delete(mark));
        self.plan(row_type, commit, seen)?;
        Ok(marks.len() == CHUNK)
    }

    /// Plans again some of the items with rows in trouble, and gives the last one's key if there may be more.
    pub fn plan_troubled(&mut self, row_type: usize, after: Option<&str>) -> Result<Option<String>, Error> {
        self.flush()?;
        let space = self.ledgers.spaces.troubled(self.ledgers.object(row_type));
        let chunk = self.ledgers.troubled(row_type, after, CHUNK)?;
        let (mut commit, mut keys) = (Commit::default(), Vec::new());
        let stale = commit.before.then(&space);
        for (key, rows) in &chunk {
            if rows.is_empty() {
                stale.delete(key);
            } else {
                keys.push(key.as_str());
            }
        }
        if !chunk.is_empty() {
            commit.work = self.work(row_type, &keys)?;
            self.plan(row_type, commit, &unread)?;
        }
        Ok(chunk.get(CHUNK - 1).map(|(key, _)| key.clone()))
    }

    /// The stored items of these keys, which are in order, as work that was not read.
    pub fn work(&self, row_type: usize, keys: &[&str]) -> Result<Vec<Work>, Error> {
        let items = self.ledgers.pool.items(self.model().rows[row_type].item, keys)?;
        Ok(keys.iter().zip(items).map(|(key, item)| Work { key: (*key).into(), item, read: false }).collect())
    }

    /// Marks the rows that `wanted` picks as unknown, so that the next pass sends them. Says how many there were.
    pub fn resend(&mut self, row_type: usize, wanted: &dyn Fn(&RowState) -> bool) -> Result<u64, Error> {
        self.mark_range(row_type, ("", None), wanted, false)
    }

    /// Marks every item in a range of keys as pending, and those of its rows that `wanted` picks as unknown.
    pub(super) fn doubt(
        &mut self,
        row_type: usize,
        range: (&str, Option<&str>),
        wanted: &dyn Fn(&RowState) -> bool,
    ) -> Result<u64, Error> {
        self.mark_range(row_type, range, wanted, true)
    }

    fn mark_range(
        &mut self,
        row_type: usize,
        (first, last): (&str, Option<&str>),
        wanted: &dyn Fn(&RowState) -> bool,
        every_item: bool,
    ) -> Result<u64, Error> {
        let (items, object) =
            (self.ledgers.pool.space(self.model().rows[row_type].item), self.ledgers.object(row_type));
        let space = if every_item { items } else { self.ledgers.spaces.ledger(object) };
        let (mut count, mut after) = (0, None::<String>);
        loop {
            let mut chunk = self.ledgers.keys(&space, after.as_deref(), CHUNK)?;
            let keys = chunk
                .iter()
                .map(String::as_str)
                .filter(|key| *key >= first && last.is_none_or(|last| *key <= last));
            let (keys, mut changes, mut edits) =
                (keys.collect::<Vec<_>>(), Changes::default(), self.ledgers.edits(row_type));
            let marks = changes.then(&self.ledgers.spaces.pending(object));
            for (key, mut ledger) in keys.iter().zip(self.ledgers.read(row_type, &keys)?) {
                let before = count;
                for row in ledger.rows.iter_mut().filter(|row| !row.left && wanted(row)) {
                    row.unknown = row.at_target();
                    row.trouble.take_if(|trouble| trouble.kind == crate::TroubleKind::Rejected);
                    row.counted = crate::tally::Counted::default();
                    count += 1;
                }
                if count > before {
                    edits.save(key, &mut ledger);
                }
                if count > before || every_item {
                    marks.put(&spaces::mark(key, "r"), &[]);
                }
            }
            changes.append(edits.into_changes());
            self.write(&changes)?;
            if chunk.len() < CHUNK {
                return Ok(count);
            }
            after = chunk.pop();
        }
    }
}
