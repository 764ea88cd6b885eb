//! What follows from the target's answer to the first batch of the outbox.

use std::time::Duration;

use duebridge_model::RowTypeId;
use twox_hash::XxHash3_64;

use super::Outbox;
use super::acknowledge::{DeliveryResult, acknowledge};
use super::batch::{Sent, StoredBatch, digest};
use super::queued::{Cargo, Job};
use crate::state::Commit;
use crate::store::WriteBatch;
use crate::target::{Answer, Batch, Patience, Rejection};
use crate::{Error, Queued};

/// A batch on which the target fails is kept as it is for this many passes, since mostly the target is just down.
const PASSES_TO_KEEP: u32 = 2;
/// What a request with all its attempts counts for in a lane's budget.
const ATTEMPTS: u32 = 6;
/// After this many failures in a row, halves go to the back, so that bad neighbours do not hold up the good rows.
const LONG_STREAK: u32 = 32;
const UNACCOUNTED: &str = "unaccounted";
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Front<'a> {
    pub outbox: &'a mut Outbox,
    pub batch: Queued,
    pub stored: StoredBatch,
}

/// Which routes take an empty batch.
enum Routes {
    ThisOne,
    OnlyOthers,
    None,
}

fn kept(error: &str) -> String {
    format!("{error}. The batch is kept and goes out first next time")
}

impl Front<'_> {
    pub(super) fn follow(mut self, answer: Answer, was_retried: bool) -> Result<(), Error> {
        match answer {
            Answer::Accepted { accepted, rejected } => self.account(accepted, &rejected),
            Answer::Pending { job, wait, patience } => self.await_job(job, wait, patience),
            Answer::Refused { code, message } => {
                // A job may have stored some rows before it failed.
                self.batch.may_be_stored = match self.batch.job {
                    Some(_) => self.batch.rows > 1,
                    None => self.batch.may_be_stored || self.has_lost_an_answer(),
                };
                self.note_failure(1, &format!("it refuses them with the code {code}"));
                self.isolate(code, message)
            }
            Answer::ServerError { code, error, may_be_stored } => {
                self.outbox.committer.writer.check_interrupt()?;
                self.batch.may_be_stored |=
                    may_be_stored || self.batch.job.is_some() || self.has_lost_an_answer();
                if self.batch.failed_passes < PASSES_TO_KEEP
                    && (!self.is_expected() || self.batch.job.is_some())
                {
                    return self.keep(&error);
                }
                self.blame(code, &error, if was_retried { ATTEMPTS } else { 1 }, Self::keep)
            }
            Answer::Unaccounted { error } => self.unaccounted(&error),
            Answer::Unavailable { error } => {
                self.outbox.committer.writer.check_interrupt()?;
                self.leave(true).and(Err(Error::Target(kept(&error))))
            }
        }
    }

    /// Whether an earlier pass may have sent the batch without hearing the answer, as when it was killed.
    fn has_lost_an_answer(&self) -> bool {
        self.outbox.committer.state.pass.saturating_sub(self.batch.pass) > self.batch.failed_passes.into()
    }

    fn note_failure(&mut self, requests: u32, cause: &str) {
        self.outbox.committer.state.breakers.note_failure(&self.batch, requests, cause);
    }

    fn row_type(&self) -> Option<RowTypeId> {
        self.outbox.ledgers.pool.model().row(&self.batch.object)
    }

    /// Whether there is reason to think that a failure lies with the batch or its route, and will not pass by itself.
    fn is_expected(&self) -> bool {
        let breakers = &self.outbox.committer.state.breakers;
        self.batch.suspect || breakers.expects_failures(&self.batch.object)
    }

    fn account(mut self, accepted: usize, rejected: &[Rejection]) -> Result<(), Error> {
        let Some(result) = DeliveryResult::of(&self.stored.rows()?, accepted, rejected)? else {
            let error = format!(
                "the target's answer does not account for a batch of {} {}: it accepted {accepted} and rejected {}. \
                 Check the names under `delivery.api.names`",
                self.batch.rows,
                self.batch.object,
                rejected.len()
            );
            return self.unaccounted(&error);
        };
        self.batch.suspect = false;
        match rejected.first().filter(|_| accepted == 0) {
            Some(Rejection { code, .. }) => {
                let breakers = &self.outbox.committer.state.breakers;
                // Such an answer costs no more than a success, so it counts only while there has been none.
                if !breakers.find(&self.batch).is_some_and(|trial| trial.has_accepted) {
                    self.note_failure(1, &format!("it rejects them with the code {code}"));
                }
                self.reject(&result)
            }
            None => {
                self.outbox.committer.state.breakers.note_success(&self.batch);
                self.settle(&result)
            }
        }
    }

    fn unaccounted(mut self, error: &str) -> Result<(), Error> {
        self.batch.may_be_stored = true;
        let has_accepted = self.outbox.committer.state.breakers.trial(&self.batch).has_accepted;
        if self.is_expected() && self.batch.rows == 1 && !has_accepted {
            // No reply has been understood, so the settings are more likely at fault than this row.
            self.note_failure(1, error);
            self.hold_back()
        } else if self.is_expected() {
            self.blame(UNACCOUNTED.to_owned(), error, 1, Self::give_up)
        } else {
            self.give_up(error)
        }
    }

    /// Finds out whether a row, the route or the whole target is at fault. In the last case it does `otherwise`.
    fn blame(
        mut self,
        code: String,
        error: &str,
        requests: u32,
        otherwise: fn(Self, &str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.note_failure(requests, error);
        let routes = self.working_routes(&code)?;
        if !matches!(routes, Routes::None) {
            self.outbox.committer.state.breakers.note_blame(&self.batch.object);
        }
        match routes {
            Routes::None => otherwise(self, error),
            Routes::OnlyOthers => self.hold_back(),
            Routes::ThisOne => {
                self.batch.suspect = true;
                self.isolate(code, "the target fails on any batch with this row, and takes others".to_owned())
            }
        }
    }

    fn working_routes(&mut self, code: &str) -> Result<Routes, Error> {
        let Some(own) = self.row_type() else { return Ok(Routes::ThisOne) };
        if !self.outbox.committer.state.breakers.trial(&self.batch).must_check_route() {
            return Ok(Routes::ThisOne);
        }
        self.outbox.in_flight.settle();
        if self.takes_empty_batch(own, self.batch.lane.cargo, code)? {
            self.outbox.committer.state.breakers.trial(&self.batch).note_route_works();
            return Ok(Routes::ThisOne);
        }
        // The application itself has answered, and it may fail on any empty batch.
        if code == "http_500" {
            return Ok(Routes::OnlyOthers);
        }
        let is_deletes = self.batch.lane.cargo == Cargo::Deletes;
        for other in self.outbox.ledgers.pool.route(&self.outbox.destination.name) {
            if (other != own || is_deletes) && self.takes_empty_batch(other, Cargo::Rows, code)? {
                return Ok(Routes::OnlyOthers);
            }
        }
        Ok(Routes::None)
    }

    /// A target that treats an empty batch otherwise than the one that has failed with `code` does look at the rows.
    fn takes_empty_batch(&self, row_type: RowTypeId, cargo: Cargo, code: &str) -> Result<bool, Error> {
        let Outbox { committer, ledgers, destination, .. } = &*self.outbox;
        committer.writer.check_interrupt()?;
        let (builder, object) = (self.outbox.builder(row_type), ledgers.object(row_type));
        let body = [&builder.framing(cargo).head[..], &builder.framing(cargo).tail].concat();
        let key =
            digest(format!("{} {} {object} {cargo:?}", self.batch.key, committer.state.pass).as_bytes());
        let empty = Batch {
            deletes: cargo == Cargo::Deletes,
            suspect: true,
            interrupted: &*committer.writer.settings.interrupted,
            ..Batch::new(object, self.batch.sequence, &key, 0, &body)
        };
        Ok(match destination.target.as_ref().ok_or(Error::NeedsTarget)?.send(&empty) {
            Answer::Accepted { accepted, rejected } => accepted == 0 && rejected.is_empty(),
            Answer::Refused { .. } | Answer::Pending { .. } => true,
            Answer::Unaccounted { .. } => code != UNACCOUNTED,
            Answer::ServerError { code: own, .. } => own == "http_500" && own != code,
            Answer::Unavailable { .. } => false,
        })
    }

    /// Some row of the batch is at fault.
    fn isolate(self, code: String, message: String) -> Result<(), Error> {
        let id = match &self.stored.rows()?[..] {
            [only] => Some(only.row.state()?.id.to_string()),
            _ => None,
        };
        let Some(id) = id else { return self.search() };
        let rejection = Rejection { id, code, message };
        self.reject(&DeliveryResult::Answered([(&*rejection.id, &rejection)].into()))
    }

    /// Cuts a batch that was not sent: the rest of a refused one, or one that is larger than the settings now allow.
    pub(super) fn cut(self) -> Result<(), Error> {
        if self.batch.is_rest { self.search() } else { self.replace(&|_| Piece::First, 1) }
    }

    /// Halves the batch. But until the target has taken some row, it may take none, and halving would cost two requests
    /// for each. So single rows from all over the batch are tried first.
    fn search(self) -> Result<(), Error> {
        let (state, rows) = (&mut self.outbox.committer.state, self.batch.rows.max(1));
        let (length, pass) = (state.outbox.len(), state.pass);
        let trial = state.breakers.trial(&self.batch);
        if trial.has_accepted {
            let place = if trial.streak < LONG_STREAK { 1 } else { length };
            return self
                .replace(&|row| if row < rows.div_ceil(2) { Piece::First } else { Piece::Second }, place);
        }
        // One debtor may have hundreds of bad rows, so each parent has the same chance, and then each of its rows.
        let draw = |bytes: &[u8]| XxHash3_64::oneshot_with_seed(pass << 32 ^ self.batch.sequence, bytes);
        let mut sample = ((u64::MAX, u64::MAX), 0);
        for (place, sent) in self.stored.rows()?.iter().enumerate() {
            let row = sent.row.state()?;
            let parent = row.parents.first().map_or("", |id| id);
            sample = sample.min(((draw(parent.as_bytes()), draw(row.id.as_bytes())), place));
        }
        self.replace(&|row| if row == sample.1 { Piece::First } else { Piece::Rest }, 1)
    }

    /// Replaces the batch by its pieces, which go to `place` in the outbox.
    fn replace(self, piece_of: &dyn Fn(usize) -> Piece, place: usize) -> Result<(), Error> {
        let Some(row_type) = self.row_type() else { return self.outbox.dequeue(Commit::default()) };
        let (rows, mut builder) = (self.stored.rows()?, self.outbox.builder(row_type));
        for is_first in [true, false] {
            for (_, row) in
                rows.iter().enumerate().filter(|(at, _)| (piece_of(*at) == Piece::First) == is_first)
            {
                builder.copy(self.batch.lane, row, &self.stored.body)?;
            }
            builder.close();
        }
        let has_rest = (0..rows.len()).any(|row| piece_of(row) == Piece::Rest);
        let Queued { pass, variant, failed_passes, suspect, may_be_stored, .. } = self.batch;
        for (offset, piece) in self.outbox.store(builder)?.into_iter().enumerate() {
            let (variant, is_rest) = (variant.clone(), has_rest && piece.rows > 1);
            let piece = Queued { pass, variant, failed_passes, suspect, may_be_stored, is_rest, ..piece };
            self.outbox.committer.state.outbox.insert(place + offset, piece);
        }
        self.outbox.dequeue(Commit::default())
    }

    fn await_job(
        mut self,
        address: String,
        asked: Option<Duration>,
        patience: Patience,
    ) -> Result<(), Error> {
        let (writer, pass) = (self.outbox.committer.writer.clone(), self.outbox.committer.state.pass);
        let now = writer.settings.clock.now();
        let since = self.batch.job.as_ref().filter(|job| job.pass == pass).map_or(now, |job| job.since);
        let job = Some(Job { address, pass, since });
        if self.batch.job != job {
            self.batch.job = job;
            self.leave(true)?;
        }
        let waited = now.duration_since(since).unsigned_abs();
        if waited >= patience.in_all {
            let error = format!(
                "the Loader's job for a batch of {} has not ended after {} s. Ask its operator, or raise \
                 `delivery.api.job.timeout_seconds`",
                self.batch.object,
                waited.as_secs()
            );
            if self.batch.failed_passes < PASSES_TO_KEEP {
                return self.keep(&error);
            }
            self.batch.may_be_stored = true;
            self.note_failure(1, &error);
            return self.hold_back();
        }
        let longest = patience.between_polls.min(writer.settings.lease_ttl / 2).max(SHORTEST_WAIT);
        let wait = asked.unwrap_or(waited / 4).clamp(SHORTEST_WAIT, longest);
        writer.settings.clock.sleep_unless(wait, &*writer.settings.interrupted);
        self.outbox.cache.insert(self.batch.sequence, self.stored);
        Ok(())
    }

    /// Fails the pass. The next one sends the same bytes under the same key, or asks after the same job.
    fn keep(mut self, error: &str) -> Result<(), Error> {
        self.batch.failed_passes = self.batch.failed_passes.saturating_add(1);
        self.outbox.committer.state.failure = Some(kept(error));
        self.leave(self.batch.may_be_stored).and(Err(Error::Target(kept(error))))
    }

    /// Leaves the batch in the outbox, with what is now known of it. The journal's entry is replaced by the answer.
    fn leave(&mut self, may_be_stored: bool) -> Result<(), Error> {
        let is_first_time = self.outbox.committer.state.outbox[0].sent.is_none();
        self.outbox.committer.state.outbox[0] = self.batch.clone();
        let mut commit = Commit::default();
        if may_be_stored && is_first_time {
            commit.before = self.journal_entry(&self.stored.rows()?, &DeliveryResult::Unknown)?;
        }
        self.outbox.committer.commit(commit)
    }

    fn journal_entry(&self, rows: &[Sent<'_>], result: &DeliveryResult<'_>) -> Result<WriteBatch, Error> {
        let Outbox { ledgers, committer, destination, .. } = &*self.outbox;
        match self.row_type().filter(|_| destination.journal_days > 0) {
            Some(row_type) => {
                ledgers.journal(row_type).record(committer, &self.batch, &self.stored, rows, result)
            }
            None => Ok(WriteBatch::default()),
        }
    }

    fn give_up(self, error: &str) -> Result<(), Error> {
        let error = format!("{error}. The batch was given up; its rows go again under a new key next time");
        self.outbox.committer.state.failure = Some(error.clone());
        self.settle(&DeliveryResult::Unknown).and(Err(Error::Target(error)))
    }

    /// Takes the batch back. A process that was killed may have sent it, so its rows go again in any case.
    pub(super) fn withdraw(self) -> Result<(), Error> {
        self.settle(&DeliveryResult::Unknown)
    }

    /// Stops the batch's lane for this pass.
    pub(super) fn hold_back(self) -> Result<(), Error> {
        let (now, width) = (self.outbox.committer.writer.settings.clock.now(), self.outbox.width());
        let state = &mut self.outbox.committer.state;
        if !state.breakers.trial(&self.batch).is_stopped && width > 1 {
            // Some of them are on their way, and their answers may be lost in a crash.
            state.outbox.iter_mut().take(width).for_each(|batch| batch.may_be_stored |= !batch.is_rest);
        }
        state.breakers.stop(&self.batch, now);
        self.settle(&DeliveryResult::HeldBack)
    }

    fn reject(self, result: &DeliveryResult<'_>) -> Result<(), Error> {
        let now = self.outbox.committer.writer.settings.clock.now();
        self.outbox.committer.state.breakers.note_rejected(&self.batch, now);
        self.settle(result)
    }

    /// Writes the result into the journal and the ledgers, and takes the batch out of the outbox.
    fn settle(self, result: &DeliveryResult<'_>) -> Result<(), Error> {
        let mut commit = Commit::default();
        // If the model has lost the object since the batch was made, there is no state to keep.
        if let Some(row_type) = self.row_type() {
            let rows = self.stored.rows()?;
            commit.before = self.journal_entry(&rows, result)?;
            let Outbox { ledgers, committer, .. } = &mut *self.outbox;
            commit.before.append(acknowledge(ledgers, committer, row_type, &self.batch, &rows, result)?);
        }
        self.outbox.dequeue(commit)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    First,
    Second,
    /// It is not sent as it is.
    Rest,
}
