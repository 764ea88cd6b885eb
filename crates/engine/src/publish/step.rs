//! A publication as a list of tasks, each made of bounded steps whose position is stored with their effects.

use duebridge_model::RowTypeId;
use duebridge_model::codec::Reader;

use super::diff::{publish_items, stored_work};
use super::parents::AcceptedParents;
use super::removal::remove;
use super::row_diff::OVERWRITTEN;
use crate::dependents::Dependents;
use crate::keyspaces::{MISSED, dirty_flag, flagged_key};
use crate::outbox::Outbox;
use crate::resend::Resend;
use crate::state::{Commit, Position};
use crate::{CHUNK, Error, Reset};

/// How much a publication does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Finishes a move of the target, delivers what earlier passes left in the outbox, and flags every item if the
    /// model has changed. A pass that loads does this first.
    Preparation,
    /// Publishes the changed items.
    Changes,
    /// Also tries the rows that have an error again, and sends the deletes.
    Everything,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The same call must be made again, by this pipeline or a later one.
    More,
    Done,
}

#[derive(Clone, Copy)]
enum Task {
    Wipe,
    Flush,
    Resend(RowTypeId),
    BeginReview,
    ReviewItems(RowTypeId),
    /// An item whose tombstone was purged has only its ledger left.
    ReviewLedgers(RowTypeId),
    EndPreparation,
    Pending(RowTypeId),
    Retry(RowTypeId),
    Remove(RowTypeId),
}

pub(crate) struct Publication<'a> {
    pub outbox: &'a mut Outbox,
    pub parents: &'a mut AcceptedParents,
}

impl Publication<'_> {
    /// Passes over the tasks that have nothing to do, and makes one step of the first that has.
    pub(crate) fn step(&mut self, extent: Extent, rows: &[RowTypeId]) -> Result<Progress, Error> {
        let tasks = self.tasks(extent, rows);
        while let Some(&task) = tasks.get(self.position().task) {
            if self.step_of(task)? == Progress::More {
                return Ok(Progress::More);
            }
            *self.position() = Position { task: self.position().task + 1, after: None };
        }
        *self.position() = Position::default();
        Ok(Progress::Done)
    }

    fn tasks(&self, extent: Extent, rows: &[RowTypeId]) -> Vec<Task> {
        let rows = rows.iter().copied();
        match extent {
            Extent::Preparation => [Task::Wipe, Task::Flush]
                .into_iter()
                .chain(rows.clone().map(Task::Resend))
                .chain([Task::BeginReview])
                .chain(rows.flat_map(|row| [Task::ReviewItems(row), Task::ReviewLedgers(row)]))
                .chain([Task::EndPreparation])
                .collect(),
            Extent::Changes => rows.map(Task::Pending).collect(),
            Extent::Everything => {
                (rows.clone().flat_map(|row| [Task::Pending(row), Task::Retry(row), Task::Flush]))
                    .chain(rows.rev().map(Task::Remove))
                    .collect()
            }
        }
    }

    fn position(&mut self) -> &mut Position {
        &mut self.outbox.committer.state.position
    }

    fn mapping(&self) -> String {
        self.outbox.ledgers.mapping(self.outbox.destination.intermediate_states)
    }

    fn step_of(&mut self, task: Task) -> Result<Progress, Error> {
        let state = &self.outbox.committer.state;
        match task {
            Task::Wipe if state.reset == Some(Reset::Wipe) => self.wipe()?,
            Task::Flush => self.outbox.flush()?,
            Task::Resend(row_type) if state.reset.is_some() => return self.resend(row_type),
            Task::BeginReview if self.outbox.ledgers.has_missed_changes()? => {
                self.outbox.committer.state.reviewed.clear();
                let mut commit = Commit::default();
                commit.after.then(MISSED).delete(self.outbox.ledgers.keyspaces.name());
                self.outbox.committer.commit(commit)?;
            }
            Task::ReviewItems(row_type) | Task::ReviewLedgers(row_type)
                if state.reviewed != self.mapping() =>
            {
                return self.review(row_type, task);
            }
            Task::EndPreparation if state.reset.is_some() || state.reviewed != self.mapping() => {
                self.outbox.committer.state.reviewed = self.mapping();
                self.outbox.committer.state.reset = None;
                self.outbox.committer.save()?;
            }
            Task::Pending(row_type) => return self.pending(row_type),
            Task::Retry(row_type) if self.outbox.destination.retry_rejected => return self.retry(row_type),
            Task::Remove(row_type) => {
                self.parents.clear();
                remove(self.outbox, row_type)?;
            }
            _ => {}
        }
        Ok(Progress::Done)
    }

    /// Forgets all that was sent, or is still to be sent, to this target.
    fn wipe(&mut self) -> Result<(), Error> {
        self.outbox.discard()?;
        self.outbox.committer.state.reviewed.clear();
        let Outbox { ledgers, committer, destination, .. } = &*self.outbox;
        let model = ledgers.pool.model();
        let of_rows = model.rows.iter().flat_map(|row| ledgers.keyspaces.of_object(&row.name));
        let items = model
            .items
            .ids()
            .filter(|_| destination.forgets_items)
            .map(|item_type| ledgers.pool.space(item_type));
        let mut all = of_rows.chain([ledgers.keyspaces.readers(), ledgers.keyspaces.changed()]).chain(items);
        all.try_for_each(|keyspace| committer.writer.clear(&keyspace))
    }

    fn resender(&self, row_type: RowTypeId) -> Resend<'_> {
        Resend { ledgers: &self.outbox.ledgers, writer: &self.outbox.committer.writer, row_type }
    }

    /// The current task's next keys in a keyspace.
    fn next_keys(&self, keyspace: &str) -> Result<Vec<String>, Error> {
        self.outbox.ledgers.keys(keyspace, self.outbox.committer.state.position.after.as_deref(), CHUNK)
    }

    /// Moves the position past these keys, from the next commit on.
    fn pass_keys(&mut self, keys: &[String]) {
        let position = self.position();
        position.after = keys.get(CHUNK - 1).cloned();
        position.task += usize::from(position.after.is_none());
    }

    fn resend(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        let keys = self.next_keys(&self.resender(row_type).ledger_keyspace())?;
        self.resender(row_type).distrust(&keys, &|_| true)?;
        self.pass_keys(&keys);
        self.outbox.committer.save().map(|()| Progress::More)
    }

    fn review(&mut self, row_type: RowTypeId, task: Task) -> Result<Progress, Error> {
        let resender = self.resender(row_type);
        let keyspace = if let Task::ReviewItems(_) = task {
            resender.item_keyspace()
        } else {
            resender.ledger_keyspace()
        };
        let keys = self.next_keys(&keyspace)?;
        if keys.is_empty() {
            return Ok(Progress::Done);
        }
        let before = resender.flags(&keys);
        self.pass_keys(&keys);
        self.outbox.committer.commit(Commit { before, ..Commit::default() }).map(|()| Progress::More)
    }

    fn pending(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        let ledgers = self.outbox.ledgers.clone();
        let object = ledgers.object(row_type);
        // When a parent is accepted, its waiting children are flagged.
        if self.outbox.committer.state.outbox.iter().any(|batch| batch.object != object) {
            self.outbox.flush()?;
        }
        Dependents { ledgers: &ledgers, writer: &self.outbox.committer.writer }.requeue_readers()?;
        let keyspace = ledgers.keyspaces.pending(object);
        let flags = ledgers.pool.store().scan(&keyspace, "", None, CHUNK)?;
        if flags.is_empty() {
            return Ok(Progress::Done);
        }
        let by_item = || flags.chunk_by(|a, b| flagged_key(&a.0) == flagged_key(&b.0));
        let keys: Vec<&str> = by_item().map(|flags| flagged_key(&flags[0].0)).collect();
        let mut work = stored_work(&ledgers, row_type, &keys)?;
        let overwritten = dirty_flag("", OVERWRITTEN);
        for (work, flags) in work.iter_mut().zip(by_item()) {
            work.read = flags
                .iter()
                .any(|(_, pass)| Reader::new(pass).number() == Ok(self.outbox.committer.state.pass));
            work.overwritten = flags.iter().any(|(flag, _)| flag.ends_with(&overwritten));
        }
        let mut commit = Commit::default();
        let cleared = commit.after.then(&keyspace);
        flags.iter().for_each(|(flag, _)| cleared.delete(flag));
        publish_items(self.outbox, self.parents, row_type, &work, None, commit).map(|()| Progress::More)
    }

    fn retry(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        self.outbox.flush()?;
        let ledgers = self.outbox.ledgers.clone();
        let chunk = ledgers.rejects(row_type, self.position().after.as_deref(), CHUNK)?;
        if chunk.is_empty() {
            return Ok(Progress::Done);
        }
        let mut commit = Commit::default();
        let outdated = commit.before.then(&ledgers.keyspaces.failed(ledgers.object(row_type)));
        let mut keys = Vec::new();
        for (key, rows) in &chunk {
            if rows.is_empty() { outdated.delete(key) } else { keys.push(key.as_str()) }
        }
        let work = stored_work(&ledgers, row_type, &keys)?;
        self.pass_keys(&chunk.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>());
        publish_items(self.outbox, self.parents, row_type, &work, None, commit).map(|()| Progress::More)
    }
}
