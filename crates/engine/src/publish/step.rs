//! A publication as a list of tasks, each made of bounded steps whose position is stored with their effects.

use duebridge_model::RowTypeId;
use duebridge_model::codec::Reader;

use super::Caches;
use super::diff::{Occasion, Work, publish_items};
use super::removal::Removal;
use super::row_diff::OVERWRITTEN;
use super::stale;
use crate::keyspaces::{MISSED, dirty_flag, flagged_key};
use crate::ledger::{StandingError, standing_errors};
use crate::lookups::Readers;
use crate::outbox::Outbox;
use crate::resend::Resend;
use crate::source::Outdated;
use crate::state::{Commit, Committer, Position};
use crate::{CHUNK, Destination, Error, IntermediateStates, Reset, awaited, due};

type ListOutdated<'a> = &'a dyn Fn(Option<&str>) -> Result<Outdated, Error>;

/// How much a publication does.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// Finishes a move of the target, delivers what earlier passes left in the outbox, and flags every item if the
    /// model has changed. A pass that loads does this first.
    Preparation,
    /// Flags every item whose rows ask `readable`, if the answer has changed.
    Review,
    /// Publishes the changed items while their source is being read.
    Changes,
    /// Publishes the changed items, whose sources have been read, and delivers their rows.
    Pending,
    /// For when the read of their source has failed: publishes the changed items as far as that makes nothing
    /// dunnable, and blocks what is stale. That includes the items which the source [names](crate::source::Source::outdated).
    Safe(ListOutdated<'a>),
    /// Publishes the changed items, tries the rows that have an error again, sends the deletes, and blocks what is stale.
    Everything,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The same call must be made again, by this pipeline or a later one.
    More,
    Done,
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Wipe,
    Flush,
    Resend(RowTypeId),
    Relink,
    BeginReview,
    ReviewItems(RowTypeId),
    /// An item whose tombstone was purged has only its ledger left.
    ReviewLedgers(RowTypeId),
    /// For a row type that is no longer sent, so that nothing keeps its rows at the target up to date.
    Abandon(RowTypeId),
    EndPreparation,
    ReviewReaders(RowTypeId),
    EndReview,
    Pending(RowTypeId, Occasion<'static>),
    HoldOutdated(RowTypeId, ListOutdated<'a>),
    Retry(RowTypeId),
    EndRetry(RowTypeId),
    Remove(RowTypeId),
    /// Sends the rows that have a new id, now that the old ones are deleted.
    RetryRenamed(RowTypeId),
    EndRemapping(RowTypeId),
    Block(RowTypeId),
    End(RowTypeId),
    SortLinks,
    ExpireJournal,
}

pub(crate) struct Publication<'a> {
    pub outbox: &'a mut Outbox,
    pub caches: &'a mut Caches,
}

impl Publication<'_> {
    /// Passes over the tasks that have nothing to do, and makes one step of the first that has.
    pub(crate) fn step(&mut self, extent: Extent, rows: &[RowTypeId]) -> Result<Progress, Error> {
        if matches!(extent, Extent::Review) && !self.outbox.committer.state.unreadable_changed {
            return Ok(Progress::Done);
        }
        let tasks = self.tasks(extent, rows);
        while let Some(&task) = tasks.get(self.position().task) {
            if self.step_of(task)? == Progress::More {
                return Ok(Progress::More);
            }
            *self.position() = Position { task: self.position().task + 1, ..Position::default() };
        }
        *self.position() = Position::default();
        Ok(Progress::Done)
    }

    fn tasks<'a>(&self, extent: Extent<'a>, rows: &[RowTypeId]) -> Vec<Task<'a>> {
        let rows = rows.iter().copied();
        match extent {
            Extent::Preparation => [Task::Wipe, Task::Flush]
                .into_iter()
                .chain(rows.clone().map(Task::Resend))
                .chain([Task::Relink, Task::BeginReview])
                .chain(rows.flat_map(|row| [Task::ReviewItems(row), Task::ReviewLedgers(row)]))
                .chain(self.unsent_types().flat_map(|row| [Task::Abandon(row), Task::Block(row)]))
                .chain([Task::EndPreparation, Task::ExpireJournal])
                .collect(),
            Extent::Review => rows.map(Task::ReviewReaders).chain([Task::EndReview]).collect(),
            Extent::Changes => rows.map(|row| Task::Pending(row, Occasion::Midway)).collect(),
            Extent::Pending => {
                rows.flat_map(|row| [Task::Pending(row, Occasion::Complete), Task::Flush]).collect()
            }
            Extent::Safe(list) => rows
                .flat_map(|row| {
                    [Task::Pending(row, Occasion::Failed), Task::HoldOutdated(row, list), Task::Block(row)]
                })
                .collect(),
            Extent::Everything => {
                let send = |row| {
                    let pending = Task::Pending(row, Occasion::Complete);
                    // In a tree, a row that goes on its second try may have children that wait for it.
                    [pending, Task::Retry(row)]
                        .into_iter()
                        .chain(self.is_tree(row).then_some(pending))
                        .chain([Task::EndRetry(row)])
                };
                (rows.clone().flat_map(send))
                    .chain(rows.clone().rev().map(Task::Remove))
                    .chain(rows.clone().flat_map(|row| [Task::RetryRenamed(row), Task::EndRemapping(row)]))
                    .chain(rows.clone().map(Task::Block))
                    .chain(rows.map(Task::End))
                    .chain([Task::SortLinks])
                    .collect()
            }
        }
    }

    /// The row types that can be blocked, and that the target is not sent.
    fn unsent_types(&self) -> impl Iterator<Item = RowTypeId> {
        let pool = &self.outbox.ledgers.pool;
        let sent = pool.route(&self.outbox.destination.name);
        pool.model()
            .rows
            .ids()
            .filter(move |row| pool.model().rows[*row].blocking.is_some() && !sent.contains(row))
    }

    fn is_tree(&self, row_type: RowTypeId) -> bool {
        self.outbox.ledgers.pool.model().own_parent(row_type).is_some()
    }

    /// How many of these items, from the first on, one step takes.
    fn fitting(&self, row_type: RowTypeId, keys: &[&str]) -> Result<usize, Error> {
        let Some(mut room) = self.outbox.committer.writer.settings.step_bytes else { return Ok(keys.len()) };
        let pool = &self.outbox.ledgers.pool;
        let mut count = 0;
        for sizes in pool.sizes(pool.model().rows[row_type].item, keys) {
            for size in sizes? {
                let Some(left) = room.checked_sub(size) else { return Ok(count.max(1)) };
                room = left;
                count += 1;
            }
        }
        Ok(count)
    }

    fn position(&mut self) -> &mut Position {
        &mut self.outbox.committer.state.position
    }

    fn mapping(&self) -> String {
        let Destination { intermediate_states, groups, .. } = &*self.outbox.destination;
        [self.outbox.ledgers.mapping(*intermediate_states), groups.join(" ")].concat()
    }

    fn step_of(&mut self, task: Task) -> Result<Progress, Error> {
        let state = &self.outbox.committer.state;
        match task {
            Task::Wipe if state.reset == Some(Reset::Wipe) => self.wipe()?,
            Task::Flush => self.outbox.flush()?,
            Task::Resend(row_type) if state.reset.is_some() => return self.resend(row_type),
            Task::Relink if state.awaited.is_none() => awaited::replace_format_1_links(self.outbox)?,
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
            Task::Abandon(row_type) if state.reviewed != self.mapping() => return self.abandon(row_type),
            Task::EndPreparation if state.reset.is_some() || state.reviewed != self.mapping() => {
                self.outbox.committer.writer.clear(&self.outbox.ledgers.keyspaces.format_1_links())?;
                self.outbox.committer.state.reviewed = self.mapping();
                self.outbox.committer.state.reset = None;
                self.outbox.committer.save()?;
            }
            Task::ReviewReaders(row_type)
                if self.outbox.ledgers.pool.model().rows[row_type].asks_readable =>
            {
                return self.review(row_type, Task::ReviewItems(row_type));
            }
            Task::EndReview => self.outbox.committer.state.unreadable_changed = false,
            Task::Pending(row_type, occasion) => return self.pending(row_type, occasion),
            Task::HoldOutdated(row_type, list) if self.can_block(row_type) => {
                return self.hold_outdated(row_type, list);
            }
            Task::Retry(row_type)
                if self.outbox.retries_rejected(row_type)
                    || self.is_tree(row_type)
                    || state.withheld.contains(self.outbox.ledgers.object(row_type)) =>
            {
                return self.retry(row_type);
            }
            Task::EndRetry(row_type) => {
                self.outbox.flush()?;
                self.outbox.committer.state.withheld.remove(self.outbox.ledgers.object(row_type));
            }
            Task::End(row_type) => {
                let Outbox { ledgers, committer, .. } = &mut *self.outbox;
                let has_errors = !ledgers.rejects(row_type, None, 1)?.is_empty();
                if committer.state.breakers.end_retry(ledgers.object(row_type), has_errors) {
                    committer.save()?;
                }
            }
            Task::RetryRenamed(row_type) if state.remapped.contains(self.outbox.ledgers.object(row_type)) => {
                return self.retry(row_type);
            }
            Task::EndRemapping(row_type)
                if state.remapped.contains(self.outbox.ledgers.object(row_type))
                    && state.reviewed == self.mapping()
                    && !self.outbox.ledgers.has_removals(row_type)? =>
            {
                self.outbox.committer.state.remapped.remove(self.outbox.ledgers.object(row_type));
            }
            Task::Block(row_type) => return self.block(row_type),
            Task::ExpireJournal => {
                let Outbox { ledgers, committer, destination, .. } = &*self.outbox;
                let expire =
                    |row_type| ledgers.journal(row_type).expire(&committer.writer, destination.journal_days);
                ledgers.pool.model().rows.ids().try_for_each(expire)?;
            }
            Task::SortLinks => {
                awaited::forget_if_none_waits(self.outbox)?;
                Readers { ledgers: &self.outbox.ledgers, committer: &mut self.outbox.committer }
                    .sort_if_many()?;
            }
            Task::Remove(row_type) => {
                self.caches.parents.clear();
                return Removal { outbox: self.outbox, row_type }.run();
            }
            _ => {}
        }
        Ok(Progress::Done)
    }

    /// Forgets all that was sent, or is still to be sent, to this target.
    fn wipe(&mut self) -> Result<(), Error> {
        self.outbox.discard()?;
        self.outbox.committer.state.reviewed.clear();
        *self.caches = Caches::default();
        let Outbox { ledgers, committer, destination, .. } = &*self.outbox;
        let model = ledgers.pool.model();
        let of_rows = model.rows.iter().flat_map(|row| ledgers.keyspaces.of_object(&row.name));
        let items = model
            .items
            .ids()
            .filter(|_| destination.owns_pool)
            .map(|item_type| ledgers.pool.space(item_type));
        let mut all = of_rows.chain([ledgers.keyspaces.changed()]).chain(items);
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
        self.pass_to(keys.get(CHUNK - 1).cloned());
    }

    /// Without a key, the task ends.
    fn pass_to(&mut self, last: Option<String>) {
        let position = self.position();
        position.after = last;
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
        let before = self.outbox.ledgers.flags(row_type, &keys);
        self.pass_keys(&keys);
        self.outbox.committer.commit(Commit { before, ..Commit::default() }).map(|()| Progress::More)
    }

    fn abandon(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        let keys = self.next_keys(&self.resender(row_type).ledger_keyspace())?;
        if keys.is_empty() {
            return Ok(Progress::Done);
        }
        let before = stale::abandon(&self.outbox.ledgers, row_type, &keys)?;
        self.pass_keys(&keys);
        self.outbox.committer.commit(Commit { before, ..Commit::default() }).map(|()| Progress::More)
    }

    fn pending(&mut self, row_type: RowTypeId, occasion: Occasion<'_>) -> Result<Progress, Error> {
        let ledgers = self.outbox.ledgers.clone();
        let object = ledgers.object(row_type);
        // When a parent is accepted, its waiting children are flagged.
        if self.outbox.committer.state.outbox.iter().any(|batch| batch.object != object)
            || self.is_tree(row_type)
        {
            self.outbox.flush()?;
        }
        Readers { ledgers: &ledgers, committer: &mut self.outbox.committer }
            .requeue_changed(&mut self.caches.items)?;
        due::requeue(&ledgers, &self.outbox.committer.writer, row_type)?;
        let keyspace = ledgers.keyspaces.pending(object);
        let mut flags = ledgers.pool.store().scan(&keyspace, "", None, CHUNK)?;
        let keys: Vec<&str> = flags.iter().map(|(flag, _)| flagged_key(flag)).collect();
        flags.truncate(self.fitting(row_type, &keys)?);
        if flags.is_empty() {
            return Ok(Progress::Done);
        }
        let by_item = || flags.chunk_by(|a, b| flagged_key(&a.0) == flagged_key(&b.0));
        let mut work: Vec<Work> = by_item().map(|flags| Work::stored(flagged_key(&flags[0].0))).collect();
        let overwritten = dirty_flag("", OVERWRITTEN);
        for (work, flags) in work.iter_mut().zip(by_item()) {
            let is_of_this_read = |pass: u64| pass >= self.outbox.committer.state.read_since.max(1);
            work.read = flags.iter().any(|(_, pass)| Reader::new(pass).number().is_ok_and(is_of_this_read));
            work.overwritten = flags.iter().any(|(flag, _)| flag.ends_with(&overwritten));
        }
        let mut commit = Commit::default();
        let cleared = commit.after.then(&keyspace);
        flags.iter().for_each(|(flag, _)| cleared.delete(flag));
        publish_items(self.outbox, self.caches, row_type, work, occasion, commit).map(|()| Progress::More)
    }

    fn can_block(&self, row_type: RowTypeId) -> bool {
        self.outbox.ledgers.pool.model().rows[row_type].blocking.is_some()
            && self.outbox.destination.intermediate_states != IntermediateStates::Once
    }

    fn hold_outdated(&mut self, row_type: RowTypeId, list: ListOutdated<'_>) -> Result<Progress, Error> {
        let Outdated { items, last } = list(self.position().after.as_deref())?;
        if items.is_empty() && last.is_none() {
            return Ok(Progress::Done);
        }
        self.outbox.flush()?;
        let Outbox { ledgers, committer, .. } = &mut *self.outbox;
        // This has the rows compared again after the next read that works, so it is stored before they are held.
        if committer.state.withheld.insert(ledgers.object(row_type).to_owned()) {
            committer.save()?;
        }
        let before = stale::hold(ledgers, row_type, &items, committer.writer.settings.clock.now())?;
        self.pass_to(last);
        self.outbox.committer.commit(Commit { before, ..Commit::default() }).map(|()| Progress::More)
    }

    fn block(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        self.outbox.flush()?;
        let ledgers = &self.outbox.ledgers;
        let index = ledgers.keyspaces.outdated(ledgers.object(row_type));
        let keys = if self.can_block(row_type) { self.next_keys(&index)? } else { Vec::new() };
        if keys.is_empty() {
            return Ok(Progress::Done);
        }
        // The task ends only with the next step, which delivers the last of these.
        self.position().after = keys.last().cloned();
        stale::block(self.outbox, row_type, &keys).map(|()| Progress::More)
    }

    /// The first failed items are all compared again. Of the others, those whose errors stand are only counted.
    fn retry(&mut self, row_type: RowTypeId) -> Result<Progress, Error> {
        self.outbox.flush()?;
        let ledgers = self.outbox.ledgers.clone();
        let Outbox { committer: Committer { state, writer, .. }, destination, .. } = &mut *self.outbox;
        let object = ledgers.object(row_type);
        let is_thorough = state.refreshes || destination.handler.is_some() || state.remapped.contains(object);
        let (chunk, last) = match state.position.after.clone() {
            Some(after) if !is_thorough => {
                let (pass, tally) = (state.pass, state.tally(object));
                let (keys, last) = ledgers.pick_failed(row_type, Some(&after), |entry| {
                    let count = |error: StandingError<'_>| {
                        if error.pass != pass {
                            tally.carry(&error);
                        }
                    };
                    standing_errors(entry, count).map(|()| entry.is_empty())
                })?;
                (ledgers.failed_rows(row_type, keys)?, last)
            }
            after => {
                let limit = if is_thorough { CHUNK } else { writer.settings.slice.clamp(1, CHUNK) };
                let chunk = ledgers.rejects(row_type, after.as_deref(), limit)?;
                if chunk.is_empty() {
                    return Ok(Progress::Done);
                }
                let last = chunk.get(limit - 1).map(|(key, _)| key.clone());
                (chunk, last)
            }
        };
        let mut commit = Commit::default();
        let outdated = commit.before.then(&ledgers.keyspaces.failed(ledgers.object(row_type)));
        let mut work = Vec::new();
        for (key, rows) in &chunk {
            if rows.is_empty() { outdated.delete(key) } else { work.push(Work::stored(key)) }
        }
        // Items that are too large to be in memory together go in several parts.
        while let fitting = self.fitting(row_type, &Vec::from_iter(work.iter().map(|it| it.key.as_str())))?
            && fitting < work.len()
        {
            let part = work.drain(..fitting).collect();
            publish_items(self.outbox, self.caches, row_type, part, Occasion::Complete, Commit::default())?;
            self.outbox.flush()?;
        }
        self.pass_to(last);
        publish_items(self.outbox, self.caches, row_type, work, Occasion::Complete, commit)
            .map(|()| Progress::More)
    }
}
