//! Where a pass finds its work: pending marks, rows in trouble, or every item.

use duebridge_model::codec::Reader;
use duebridge_model::{RowTypeId, Value};

use super::{Commit, Publisher, Seen};
use crate::{CHUNK, Error, Work, spaces};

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
    pub fn plan_pending(
        &mut self,
        row_type: RowTypeId,
        seen: &dyn Fn(&[Value]) -> Seen,
    ) -> Result<bool, Error> {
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
    pub fn plan_troubled(
        &mut self,
        row_type: RowTypeId,
        after: Option<&str>,
    ) -> Result<Option<String>, Error> {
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
    pub fn work(&self, row_type: RowTypeId, keys: &[&str]) -> Result<Vec<Work>, Error> {
        let items = self.ledgers.pool.items(self.model().rows[row_type].item, keys)?;
        Ok(keys.iter().zip(items).map(|(key, item)| Work { key: (*key).into(), item, read: false }).collect())
    }
}
