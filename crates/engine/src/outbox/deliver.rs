//! Stores batches, sends them oldest first, and decides what follows from each answer.

use std::collections::HashMap;
use std::sync::Arc;

use duebridge_model::RowTypeId;

use super::acknowledge::{DeliveryResult, acknowledge};
use super::batch::{BatchBuilder, StoredBatch, digest};
use crate::resend::Resend;
use crate::state::{Commit, Committer};
use crate::target::{Answer, Batch, Rejection, Target};
use crate::{Background, CHUNK, Destination, Error, Ledgers, Queued};

/// A 500 that has ended this many passes gives its batch up.
const PASSES_BEFORE_GIVING_UP: u32 = 2;
/// How often a pass halves over a 500 before any batch has shown that the target works at all.
const MAX_BLIND_HALVINGS: u32 = 6;
/// How many batches may wait for a process that can reach the target.
const MAX_BACKLOG: usize = 200;
const CACHED_BATCHES: usize = 3;

type Sendable = (Arc<dyn Target>, StoredBatch);

/// The list of batches is in the pipeline's state, so every change to it is made through the [`Committer`].
pub(crate) struct Outbox {
    pub committer: Committer,
    pub ledgers: Ledgers,
    pub destination: Arc<Destination>,
    /// The first batch, on its way. No request may outlive its lease, so dropping this waits for it. The batch then
    /// stays in the outbox, so its answer can be discarded.
    in_flight: Option<Background<(StoredBatch, Answer)>>,
    /// Saves reading back what was just written.
    cache: HashMap<u64, StoredBatch>,
}

fn send(target: &dyn Target, batch: &Queued, stored: StoredBatch) -> (StoredBatch, Answer) {
    let Queued { object, sequence, key, rows, .. } = batch;
    let answer = target.send(&Batch { object, sequence: *sequence, key, rows: *rows, body: stored.body() });
    (stored, answer)
}

fn kept(error: &str) -> String {
    format!("{error}. The batch is kept and goes out first next time")
}

impl Outbox {
    pub(crate) fn new(committer: Committer, ledgers: Ledgers, destination: Arc<Destination>) -> Self {
        let threads = committer.writer.settings.overlap.as_deref().filter(|_| destination.target.is_some());
        Self {
            in_flight: threads.map(Background::new),
            cache: HashMap::new(),
            committer,
            ledgers,
            destination,
        }
    }

    pub(crate) fn builder(&self, row_type: RowTypeId) -> BatchBuilder {
        self.builder_for(row_type, self.destination.batch_size)
    }

    fn builder_for(&self, row_type: RowTypeId, batch_size: usize) -> BatchBuilder {
        BatchBuilder::new(&self.destination.format, &self.ledgers.pool.model().rows[row_type], batch_size)
    }

    /// Appends batches. They count once the next commit has landed.
    pub(crate) fn push(&mut self, builder: BatchBuilder) -> Result<(), Error> {
        let batches = self.store(builder)?;
        self.committer.state.outbox.extend(batches);
        Ok(())
    }

    /// Makes the batches' bytes durable.
    fn store(&mut self, builder: BatchBuilder) -> Result<Vec<Queued>, Error> {
        let mut batches = Vec::new();
        for (mut batch, stored) in builder.finish()? {
            let Committer { writer, state, .. } = &mut self.committer;
            state.last_sequence += 1;
            batch.sequence = state.last_sequence;
            batch.pass = state.pass;
            // No lease has the holder of another, so not even a restored backup can give a key a second time.
            let holder = &writer.settings.lease.holder;
            batch.key = digest(
                format!("{holder} {} {} {}", self.ledgers.keyspaces.name(), batch.sequence, batch.digest)
                    .as_bytes(),
            );
            self.destination.outbox.put(&self.blob_name(&batch), &stored.bytes)?;
            if self.destination.target.is_some() && self.cache.len() < CACHED_BATCHES {
                self.cache.insert(batch.sequence, stored);
            }
            batches.push(batch);
        }
        Ok(batches)
    }

    pub(super) fn blob_name(&self, batch: &Queued) -> String {
        format!("{}{:012}-{}", self.ledgers.keyspaces.outbox(), batch.sequence, batch.key)
    }

    /// Writes a commit, and deletes the stored batches that a crash kept from ever entering the outbox.
    pub(crate) fn commit_and_clean_up(&mut self, commit: Commit) -> Result<(), Error> {
        // Listed before the fenced write, so that a writer who has lost its lease deletes no batch of the next.
        let stored = self.destination.outbox.list(&self.ledgers.keyspaces.outbox(), None, CHUNK)?;
        self.committer.commit(commit)?;
        let queued: Vec<String> =
            self.committer.state.outbox.iter().map(|batch| self.blob_name(batch)).collect();
        let mut orphans = stored.iter().filter(|name| !queued.contains(name));
        Ok(orphans.try_for_each(|orphan| self.destination.outbox.delete(orphan))?)
    }

    /// Throws every batch away unsent.
    pub(crate) fn discard(&mut self) -> Result<(), Error> {
        while self.len() > 0 {
            self.dequeue(Commit::default())?;
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.committer.state.outbox.len()
    }

    /// Delivers the whole outbox.
    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        while self.len() > 0 {
            self.deliver_first()?;
            if self.len() > 0 {
                self.committer.writer.check_deadline()?;
            }
        }
        Ok(())
    }

    /// Writes a commit. Then delivers all but the last batch, and sends that one while the caller goes on.
    pub(crate) fn commit_and_send(&mut self, commit: Commit) -> Result<(), Error> {
        if self.is_sending() && self.len() > 1 {
            self.commit_with_answer(commit)?;
        } else {
            self.committer.commit(commit)?;
        }
        if self.destination.target.is_none() {
            return if self.len() < MAX_BACKLOG { Ok(()) } else { Err(Error::NeedsTarget) };
        }
        if self.in_flight.is_none() {
            return self.flush();
        }
        while self.len() > 1 {
            self.deliver_first()?;
            self.committer.writer.check_deadline()?;
        }
        if !self.is_sending()
            && let Some(batch) = self.committer.state.outbox.front().cloned()
            && let Some((target, stored)) = self.prepare(&batch)?
            && let Some(in_flight) = &mut self.in_flight
        {
            in_flight.start(move || send(&*target, &batch, stored));
        }
        Ok(())
    }

    fn is_sending(&self) -> bool {
        self.in_flight.as_ref().is_some_and(Background::is_busy)
    }

    /// Nothing newer can go before the batch on its way is answered, so one write serves both that and `commit`.
    fn commit_with_answer(&mut self, commit: Commit) -> Result<(), Error> {
        self.committer.deferred = Some(commit);
        let delivered = self.deliver_first();
        if self.committer.deferred.is_some() && matches!(delivered, Ok(()) | Err(Error::Target(_))) {
            self.committer.save()?;
        }
        delivered
    }

    /// `None` if the batch's bytes are gone, and it has been taken out of the outbox.
    fn prepare(&mut self, batch: &Queued) -> Result<Option<Sendable>, Error> {
        let target = self.destination.target.clone().ok_or(Error::NeedsTarget)?;
        self.committer.writer.renew_lease()?;
        let stored = match self.cache.remove(&batch.sequence) {
            Some(stored) => Some(stored),
            None => self
                .destination
                .outbox
                .get(&self.blob_name(batch))?
                .and_then(|bytes| StoredBatch::open(bytes, batch)),
        };
        if stored.is_none() {
            self.replace_lost(batch)?;
        }
        Ok(stored.map(|stored| (target, stored)))
    }

    fn deliver_first(&mut self) -> Result<(), Error> {
        let Some(batch) = self.committer.state.outbox.front().cloned() else { return Ok(()) };
        let (stored, answer) = match self.in_flight.as_mut().and_then(Background::wait) {
            Some(answered) => answered,
            None => {
                let Some((target, stored)) = self.prepare(&batch)? else { return Ok(()) };
                send(&*target, &batch, stored)
            }
        };
        match answer {
            Answer::Accepted { accepted, rejected } => self.accept(&batch, &stored, accepted, &rejected),
            Answer::Refused { code, message } if batch.rows == 1 => {
                self.reject(&batch, &stored, code, message)
            }
            Answer::Refused { .. } => self.halve(&batch, &stored, 1),
            Answer::ServerError { error } => self.after_500(&batch, &stored, &error),
            Answer::Unaccounted { error } => self.give_up(&batch, &stored, &error, false),
            Answer::Unavailable { error } => Err(Error::Target(kept(&error))),
        }
    }

    fn accept(
        &mut self,
        batch: &Queued,
        stored: &StoredBatch,
        accepted: usize,
        rejected: &[Rejection],
    ) -> Result<(), Error> {
        let sent = stored.rows()?;
        let Some(result) = DeliveryResult::of(&sent, accepted, rejected)? else {
            let error = format!(
                "the target's answer does not account for a batch of {} {}: it accepted {accepted} and rejected {}. \
                 Check the names under `delivery.api.names`",
                batch.rows,
                batch.object,
                rejected.len()
            );
            return self.give_up(batch, stored, &error, false);
        };
        self.committer.state.target_works |= accepted > 0;
        self.acknowledge(batch, &sent, &result)
    }

    fn acknowledge(
        &mut self,
        batch: &Queued,
        sent: &[super::batch::Sent<'_>],
        result: &DeliveryResult<'_>,
    ) -> Result<(), Error> {
        let mut commit = Commit::default();
        // If the model has lost the object since the batch was made, there is no state to keep.
        if let Some(row_type) = self.row_type(batch) {
            commit.before = acknowledge(&self.ledgers, &mut self.committer, row_type, batch, sent, result)?;
        }
        self.dequeue(commit)
    }

    fn row_type(&self, batch: &Queued) -> Option<RowTypeId> {
        self.ledgers.pool.model().row(&batch.object)
    }

    fn after_500(&mut self, batch: &Queued, stored: &StoredBatch, error: &str) -> Result<(), Error> {
        let target_works = self.committer.state.target_works;
        if batch.suspect && batch.rows == 1 && (target_works || self.takes_empty_batch(batch)) {
            let message = "the target answers 500 to this row while it accepts other batches";
            return self.reject(batch, stored, "http_500".to_owned(), message.to_owned());
        }
        let state = &mut self.committer.state;
        if batch.suspect && batch.rows > 1 && (target_works || state.blind_halvings < MAX_BLIND_HALVINGS) {
            state.blind_halvings += 1;
            // Until the target is known to work, the halves go last: that finds a good part soonest.
            let place = if target_works { 1 } else { state.outbox.len() };
            return self.halve(batch, stored, place);
        }
        if batch.failed_passes + 1 >= PASSES_BEFORE_GIVING_UP {
            return self.give_up(batch, stored, error, true);
        }
        state.outbox[0].failed_passes += 1;
        state.failure = Some(kept(error));
        self.committer.save()?;
        Err(Error::Target(kept(error)))
    }

    /// Whether the target works, when there is no other batch to show it.
    fn takes_empty_batch(&self, after: &Queued) -> bool {
        let (Some(target), Some(row_type)) = (&self.destination.target, self.row_type(after)) else {
            return false;
        };
        let framing = self.builder(row_type).framing;
        let key = format!("{}p{}", after.key, self.committer.state.pass);
        let body = [framing.head, framing.tail].concat();
        let empty =
            Batch { object: &after.object, sequence: after.sequence, key: &key, rows: 0, body: &body };
        matches!(target.send(&empty), Answer::Accepted { .. })
    }

    fn reject(
        &mut self,
        batch: &Queued,
        stored: &StoredBatch,
        code: String,
        message: String,
    ) -> Result<(), Error> {
        let id = stored.rows()?.first().ok_or_else(Error::damaged)?.row.state()?.id.into();
        self.accept(batch, stored, 0, &[Rejection { id, code, message }])
    }

    fn give_up(
        &mut self,
        batch: &Queued,
        stored: &StoredBatch,
        error: &str,
        suspect: bool,
    ) -> Result<(), Error> {
        let error = format!("{error}. The batch was given up; its rows go again under a new key next time");
        self.committer.state.failure = Some(error.clone());
        self.acknowledge(batch, &stored.rows()?, &DeliveryResult::Unknown { suspect })?;
        Err(Error::Target(error))
    }

    /// Replaces the first batch by its two halves, which go to `place` in the outbox.
    fn halve(&mut self, batch: &Queued, stored: &StoredBatch, place: usize) -> Result<(), Error> {
        let Some(row_type) = self.row_type(batch) else { return self.dequeue(Commit::default()) };
        let rows = stored.rows()?;
        let mut builder = self.builder_for(row_type, rows.len().div_ceil(2));
        for row in &rows {
            let bytes = stored.body().get(row.range.clone()).ok_or_else(Error::damaged)?;
            builder.add_with(row.key, &row.row.state()?, |_, _, out| out.extend_from_slice(bytes));
        }
        for (offset, half) in self.store(builder)?.into_iter().enumerate() {
            self.committer.state.outbox.insert(place + offset, Queued { pass: batch.pass, ..half });
        }
        self.dequeue(Commit::default())
    }

    /// When a batch's bytes are gone, as after a partial restore, nothing is known of its items' rows.
    fn replace_lost(&mut self, batch: &Queued) -> Result<(), Error> {
        tracing::warn!(
            object = batch.object,
            sequence = batch.sequence,
            "a batch is missing from the outbox; its rows go again"
        );
        if let Some(row_type) = self.row_type(batch) {
            let resend = Resend { ledgers: &self.ledgers, writer: &self.committer.writer, row_type };
            resend.range(&batch.items.0..=&batch.items.1)?;
        }
        if batch.pass != self.committer.state.pass {
            return self.dequeue(Commit::default());
        }
        let error = "a batch vanished from the outbox while it waited; see what else deletes files there, and run again";
        self.committer.state.failure = Some(error.to_owned());
        self.dequeue(Commit::default()).and(Err(Error::Target(error.to_owned())))
    }

    /// Takes the first batch out of the outbox, once `commit.before` has landed.
    fn dequeue(&mut self, commit: Commit) -> Result<(), Error> {
        let done = self.committer.state.outbox.pop_front();
        self.committer.commit(commit)?;
        Ok(done.map_or(Ok(()), |batch| self.destination.outbox.delete(&self.blob_name(&batch)))?)
    }
}
