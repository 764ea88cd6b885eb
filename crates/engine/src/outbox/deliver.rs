//! Stores batches, and sends them oldest first.

use std::collections::HashMap;
use std::sync::Arc;

use duebridge_model::RowTypeId;

use super::answer::Front;
use super::batch::{StoredBatch, digest};
use super::builder::BatchBuilder;
use super::in_flight::{InFlight, Request};
use crate::resend::Resend;
use crate::state::{Commit, Committer};
use crate::{CHUNK, Destination, Error, Ledgers, Queued, SystemThreads};

/// How many batches may wait for a process that can reach the target.
const MAX_BACKLOG: usize = 200;
const CACHED_BATCHES: usize = 3;

/// The list of batches is in the pipeline's state, so every change to it is made through the [`Committer`].
pub(crate) struct Outbox {
    pub committer: Committer,
    pub ledgers: Ledgers,
    pub destination: Arc<Destination>,
    pub(super) in_flight: InFlight,
    /// Saves reading back what was just written.
    pub(super) cache: HashMap<u64, StoredBatch>,
}

impl Outbox {
    pub(crate) fn new(committer: Committer, ledgers: Ledgers, destination: Arc<Destination>) -> Self {
        Self { in_flight: InFlight::default(), cache: HashMap::new(), committer, ledgers, destination }
    }

    pub(crate) fn builder(&self, row_type: RowTypeId) -> BatchBuilder {
        let row = &self.ledgers.pool.model().rows[row_type];
        BatchBuilder::new(&self.destination.format, row, self.destination.batch_size)
    }

    /// Whether this pass sends the object's rejected rows again although they have not changed.
    pub(crate) fn retries_rejected(&self, row_type: RowTypeId) -> bool {
        self.destination.retries == crate::Retries::All
            || self.committer.state.breakers.is_retrying(self.ledgers.object(row_type))
    }

    /// Appends batches. They count once the next commit has landed.
    pub(crate) fn push(&mut self, builder: BatchBuilder) -> Result<(), Error> {
        let batches = self.store(builder)?;
        self.committer.state.outbox.extend(batches);
        Ok(())
    }

    /// Makes the batches' bytes durable.
    pub(super) fn store(&mut self, builder: BatchBuilder) -> Result<Vec<Queued>, Error> {
        let mut batches = Vec::new();
        for (batch, stored) in builder.finish()? {
            let Committer { writer, state, .. } = &mut self.committer;
            state.last_sequence += 1;
            let (sequence, bytes) = (state.last_sequence, stored.to_bytes());
            let (owner, digest_of_bytes) = (writer.settings.lease.owner(), digest(&bytes));
            // No run has the name of another, so not even a restored backup can give a key a second time.
            let key = format!("{owner} {} {sequence} {digest_of_bytes}", self.ledgers.keyspaces.name());
            let batch = Queued {
                sequence,
                key: digest(key.as_bytes()),
                digest: digest_of_bytes,
                pass: state.pass,
                variant: state.variant.clone(),
                ..batch
            };
            self.destination.outbox.put(&self.blob_name(&batch), &bytes)?;
            if self.destination.target.is_some() && self.cache.len() < CACHED_BATCHES {
                self.cache.insert(sequence, stored);
            }
            batches.push(batch);
        }
        Ok(batches)
    }

    pub(super) fn blob_name(&self, batch: &Queued) -> String {
        format!("{}{:012}-{}", self.ledgers.keyspaces.outbox(), batch.sequence, batch.key)
    }

    /// `None` if the batch's bytes are gone.
    pub(super) fn read(&self, batch: &Queued) -> Result<Option<StoredBatch>, Error> {
        Ok(self
            .destination
            .outbox
            .get(&self.blob_name(batch))?
            .and_then(|bytes| StoredBatch::open(&bytes, batch)))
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

    pub(super) fn len(&self) -> usize {
        self.committer.state.outbox.len()
    }

    /// How many batches may be on their way at once.
    pub(super) fn width(&self) -> usize {
        self.destination.target.as_ref().map_or(1, |target| target.max_concurrent_batches().max(1))
    }

    /// Delivers the whole outbox.
    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        self.deliver_down_to(0)
    }

    fn deliver_down_to(&mut self, length: usize) -> Result<(), Error> {
        while self.len() > length {
            if self.width() > 1 {
                self.start_sending()?;
            }
            self.deliver_first()?;
            self.stop_if_out_of_time()?;
        }
        Ok(())
    }

    /// An answer that is on its way for the first batch is still taken. Answers for batches further back cannot be
    /// taken out of turn, as when the first waits for a job, so those batches go again under their keys.
    fn stop_if_out_of_time(&mut self) -> Result<(), Error> {
        let Committer { writer, state, .. } = &mut self.committer;
        let needs_request = state.outbox.front().is_some_and(|first| !self.in_flight.has(first.sequence));
        if !needs_request || !writer.settings.is_out_of_time() {
            return Ok(());
        }
        if self.in_flight.len() > 0 {
            state
                .outbox
                .iter_mut()
                .for_each(|batch| batch.may_be_stored |= self.in_flight.has(batch.sequence));
            self.committer.save()?;
        }
        Err(Error::OutOfTime)
    }

    /// Writes a commit. Then delivers all but the last batches, and sends those while the caller goes on.
    pub(crate) fn commit_and_send(&mut self, commit: Commit) -> Result<(), Error> {
        let first = self.committer.state.outbox.front();
        if self.len() > self.width() && first.is_some_and(|first| self.in_flight.has(first.sequence)) {
            self.commit_with_answer(commit)?;
        } else {
            self.committer.commit(commit)?;
        }
        if self.destination.target.is_none() {
            return if self.len() < MAX_BACKLOG { Ok(()) } else { Err(Error::NeedsTarget) };
        }
        if self.committer.writer.settings.overlap.is_none() {
            return self.flush();
        }
        self.deliver_down_to(self.width())?;
        self.start_sending()
    }

    /// Nothing newer can go before the first batch is answered, so one write serves both that and `commit`.
    fn commit_with_answer(&mut self, commit: Commit) -> Result<(), Error> {
        self.committer.deferred = Some(commit);
        let delivered = self.deliver_first();
        if self.committer.deferred.is_some() && !matches!(delivered, Err(Error::Store(_))) {
            self.committer.save()?;
        }
        delivered
    }

    /// Sends the first batches on other threads. A batch goes beside others only once its lane has shown that it works,
    /// or an outage would cost the attempts of each.
    fn start_sending(&mut self) -> Result<(), Error> {
        let settings = self.committer.writer.settings.clone();
        let first: Vec<Queued> = self.committer.state.outbox.iter().take(self.width()).cloned().collect();
        for (place, batch) in first.iter().enumerate() {
            if self.in_flight.has(batch.sequence) {
                continue;
            }
            let trial = self.committer.state.breakers.find(batch);
            let works = trial.is_some_and(|trial| trial.has_accepted && trial.streak == 0);
            if (place > 0 && !(works && batch.object == first[0].object))
                || self.in_flight.len() >= self.width()
                || !self.is_ready(batch)
                || (place > 0 && settings.is_out_of_time())
                || (settings.interrupted)()
            {
                break;
            }
            let Some(request) = self.request(batch)? else { break };
            self.in_flight.start(settings.overlap.as_deref().unwrap_or(&SystemThreads), request);
        }
        Ok(())
    }

    /// Whether the batch is to be sent as it is.
    fn is_ready(&self, batch: &Queued) -> bool {
        batch.job.is_some()
            || !(self.is_spent(batch) || batch.is_rest || batch.rows > self.destination.batch_size)
    }

    fn is_spent(&self, batch: &Queued) -> bool {
        let state = &self.committer.state;
        let of_lane =
            state.outbox.iter().filter(|other| other.lane == batch.lane && other.object == batch.object);
        state.breakers.is_spent(batch, of_lane.map(|batch| batch.rows as u64).sum())
    }

    /// `None` if the batch's bytes are gone.
    fn request(&mut self, batch: &Queued) -> Result<Option<Request>, Error> {
        let target = self.destination.target.clone().ok_or(Error::NeedsTarget)?;
        self.committer.writer.renew_lease()?;
        let stored = match self.cache.remove(&batch.sequence) {
            Some(stored) => Some(stored),
            None => self.read(batch)?,
        };
        let settings = self.committer.writer.settings.clone();
        let suspect = batch.suspect || self.committer.state.breakers.has_outage();
        Ok(stored.map(|stored| Request { target, settings, batch: batch.clone(), stored, suspect }))
    }

    pub(super) fn deliver_first(&mut self) -> Result<(), Error> {
        let Some(mut batch) = self.committer.state.outbox.front().cloned() else { return Ok(()) };
        let exchange = match self.in_flight.take(batch.sequence) {
            Some(exchange) => exchange,
            None => {
                self.committer.writer.check_interrupt()?;
                let Some(request) = self.request(&batch)? else { return self.replace_lost(&batch) };
                if !self.is_ready(&batch) {
                    // A process that was killed may have sent it.
                    batch.may_be_stored |= batch.pass != self.committer.state.pass && !batch.is_rest;
                    let is_spent = self.is_spent(&batch);
                    let front = Front { outbox: self, batch, stored: request.stored };
                    return if is_spent { front.hold_back() } else { front.cut() };
                }
                self.in_flight.settle();
                request.make()
            }
        };
        batch.sent.get_or_insert_with(|| (exchange.sent_at, self.committer.state.run_id.clone()));
        Front { outbox: self, batch, stored: exchange.stored }.follow(exchange.answer, exchange.was_retried)
    }

    /// When a batch's bytes are gone, as after a partial restore, nothing is known of its items' rows.
    pub(super) fn replace_lost(&mut self, batch: &Queued) -> Result<(), Error> {
        tracing::warn!(
            object = batch.object,
            sequence = batch.sequence,
            "a batch is missing from the outbox; its rows go again"
        );
        if let Some(row_type) = self.ledgers.pool.model().row(&batch.object) {
            let resend = Resend { ledgers: &self.ledgers, writer: &self.committer.writer, row_type };
            resend.range(&batch.items.0, &batch.items.1)?;
        }
        if batch.pass != self.committer.state.pass {
            return self.dequeue(Commit::default());
        }
        let error = "a batch vanished from the outbox while it waited; see what else deletes files there, and run again";
        self.committer.state.failure = Some(error.to_owned());
        self.dequeue(Commit::default()).and(Err(Error::Target(error.to_owned())))
    }

    /// Takes the first batch out of the outbox, once `commit.before` has landed.
    pub(super) fn dequeue(&mut self, commit: Commit) -> Result<(), Error> {
        let done = self.committer.state.outbox.pop_front();
        self.committer.commit(commit)?;
        Ok(done.map_or(Ok(()), |batch| self.destination.outbox.delete(&self.blob_name(&batch)))?)
    }
}
