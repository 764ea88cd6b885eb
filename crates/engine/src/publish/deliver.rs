//! Sends the outbox, oldest first, and decides what follows from each answer.

use std::collections::HashMap;
use std::sync::Arc;

use crate::target::{Answer, Batch, Rejection, Target};

use super::parcel::Parcel;
use super::settle::Fate;
use super::{Commit, Publisher, Queued};
use crate::{Background, Error};

/// A 500 that has ended this many passes gives its batch up.
const PASSES_BEFORE_GIVING_UP: u32 = 2;
/// How often a pass halves over a 500 before any batch has shown that the target works at all.
const MAX_BLIND_HALVINGS: u32 = 6;
/// How many batches may wait for a publisher that has a target.
const MAX_BACKLOG: usize = 200;
const REMEMBERED_PARCELS: usize = 3;

type Ready = (Arc<dyn Target>, Parcel);

#[derive(Default)]
pub(super) struct Sending {
    /// The outbox's first batch, on its way. No request may outlive its lease, so dropping this waits for it. The
    /// batch then stays in the outbox, so its answer can be let go.
    in_flight: Background<(Parcel, Answer)>,
    /// Saves reading back what was just written.
    parcels: HashMap<u64, Parcel>,
}

impl Sending {
    pub(super) fn remember(&mut self, sequence: u64, parcel: Parcel) {
        if self.parcels.len() < REMEMBERED_PARCELS {
            self.parcels.insert(sequence, parcel);
        }
    }
}

fn send(target: &dyn Target, batch: &Queued, parcel: Parcel) -> (Parcel, Answer) {
    let Queued { object, sequence, key, rows, .. } = batch;
    let answer = target.send(&Batch { object, sequence: *sequence, key, rows: *rows, body: parcel.body() });
    (parcel, answer)
}

fn kept(error: &str) -> String {
    format!("{error}. The batch is kept and goes out first next time")
}

impl Publisher {
    /// Delivers the whole outbox.
    pub fn flush(&mut self) -> Result<(), Error> {
        while !self.state.outbox.is_empty() {
            self.deliver_first()?;
            if !self.state.outbox.is_empty() {
                self.check_deadline()?;
            }
        }
        Ok(())
    }

    /// Writes a commit. Then delivers all but the last batch, and sends that one while the caller goes on.
    pub fn commit_and_send(&mut self, commit: Commit) -> Result<(), Error> {
        if self.sending.in_flight.is_busy() && self.state.outbox.len() > 1 {
            self.commit_with_answer(commit)?;
        } else {
            self.commit(commit)?;
        }
        if self.settings.target.is_none() {
            return if self.state.outbox.len() < MAX_BACKLOG { Ok(()) } else { Err(Error::NeedsTarget) };
        }
        if !self.settings.overlap {
            return self.flush();
        }
        while self.state.outbox.len() > 1 {
            self.deliver_first()?;
            self.check_deadline()?;
        }
        if !self.sending.in_flight.is_busy()
            && let Some(batch) = self.state.outbox.front().cloned()
            && let Some((target, parcel)) = self.prepare(&batch)?
        {
            self.sending.in_flight.start(move || send(&*target, &batch, parcel));
        }
        Ok(())
    }

    /// Nothing newer can go before the batch on its way is answered, so one write serves both that and `commit`.
    fn commit_with_answer(&mut self, commit: Commit) -> Result<(), Error> {
        self.deferred = Some(commit);
        let delivered = self.deliver_first();
        if self.deferred.is_some() && matches!(delivered, Ok(()) | Err(Error::Target(_))) {
            self.commit(Commit::default())?;
        }
        delivered
    }

    /// `None` if the batch's bytes are gone, and it has been taken out of the outbox.
    fn prepare(&mut self, batch: &Queued) -> Result<Option<Ready>, Error> {
        let target = self.settings.target.clone().ok_or(Error::NeedsTarget)?;
        self.store().renew(&self.settings.lease, self.settings.lease_ttl)?;
        let parcel = match self.sending.parcels.remove(&batch.sequence) {
            Some(parcel) => Some(parcel),
            None => {
                self.settings.outbox.get(&self.blob_name(batch))?.and_then(|bytes| Parcel::open(bytes, batch))
            }
        };
        if parcel.is_none() {
            self.replace_lost(batch)?;
        }
        Ok(parcel.map(|parcel| (target, parcel)))
    }

    fn deliver_first(&mut self) -> Result<(), Error> {
        let Some(batch) = self.state.outbox.front().cloned() else { return Ok(()) };
        let (parcel, answer) = match self.sending.in_flight.wait() {
            Some(answered) => answered,
            None => {
                let Some((target, parcel)) = self.prepare(&batch)? else { return Ok(()) };
                send(&*target, &batch, parcel)
            }
        };
        match answer {
            Answer::Counted { accepted, rejected } => {
                match self.settle(&parcel, Fate::Answered { accepted, rejected: &rejected })? {
                    true => Ok(()),
                    false => {
                        let (object, rows, rejected) = (&batch.object, batch.rows, rejected.len());
                        let error = format!(
                            "the target's answer does not account for a batch of {rows} {object}: it accepted {accepted} \
                         and rejected {rejected}. Check the names under `delivery.api.names`"
                        );
                        self.give_up(&parcel, &error, false)
                    }
                }
            }
            Answer::Refused { code, message } if batch.rows == 1 => self.reject(&parcel, code, message),
            Answer::Refused { .. } => self.halve(&batch, &parcel, true),
            Answer::Broken { error } => self.after_500(&batch, &parcel, &error),
            Answer::Unaccounted { error } => self.give_up(&parcel, &error, false),
            Answer::Unanswered { error } => Err(Error::Target(kept(&error))),
        }
    }

    fn after_500(&mut self, batch: &Queued, parcel: &Parcel, error: &str) -> Result<(), Error> {
        if batch.suspect && batch.rows == 1 && (self.state.target_works || self.takes_empty_batch(batch)) {
            let message = "the target answers 500 to this row while it accepts other batches";
            return self.reject(parcel, "http_500".to_owned(), message.to_owned());
        }
        if batch.suspect
            && batch.rows > 1
            && (self.state.target_works || self.state.blind_halvings < MAX_BLIND_HALVINGS)
        {
            self.state.blind_halvings += 1;
            // Breadth first while blind, since that finds a good part soonest.
            return self.halve(batch, parcel, self.state.target_works);
        }
        if batch.failed_passes + 1 >= PASSES_BEFORE_GIVING_UP {
            return self.give_up(parcel, error, true);
        }
        self.state.outbox[0].failed_passes += 1;
        self.state.failure = Some(kept(error));
        self.commit(Commit::default())?;
        Err(Error::Target(kept(error)))
    }

    /// Whether the target works, when there is no other batch to show it.
    fn takes_empty_batch(&self, after: &Queued) -> bool {
        let (Some(target), Some(row_type)) = (&self.settings.target, self.model().row(&after.object)) else {
            return false;
        };
        let framing = self.packer(row_type, 1).framing;
        let (key, body) =
            (format!("{}p{}", after.key, self.state.pass), [framing.head, framing.tail].concat());
        let probe =
            Batch { object: &after.object, sequence: after.sequence, key: &key, rows: 0, body: &body };
        matches!(target.send(&probe), Answer::Counted { .. })
    }

    fn reject(&mut self, parcel: &Parcel, code: String, message: String) -> Result<(), Error> {
        let id = parcel.rows()?.first().ok_or_else(Error::damaged)?.row.state()?.id.into();
        self.settle(parcel, Fate::Answered { accepted: 0, rejected: &[Rejection { id, code, message }] })
            .map(drop)
    }

    fn give_up(&mut self, parcel: &Parcel, error: &str, suspect: bool) -> Result<(), Error> {
        let error = format!("{error}. The batch was given up; its rows go again under a new key next time");
        self.state.failure = Some(error.clone());
        self.settle(parcel, Fate::Unknown { suspect })?;
        Err(Error::Target(error))
    }

    fn halve(&mut self, batch: &Queued, parcel: &Parcel, first: bool) -> Result<(), Error> {
        let Some(row_type) = self.model().row(&batch.object) else { return self.dequeue(Commit::default()) };
        let (rows, body) = (parcel.rows()?, parcel.body());
        let mut packer = self.packer(row_type, rows.len().div_ceil(2));
        for row in &rows {
            let bytes = body.get(row.range.clone()).ok_or_else(Error::damaged)?;
            packer.add_with(row.key, &row.row.state()?, |_, _, out| out.extend_from_slice(bytes));
        }
        let at = if first { 1 } else { self.state.outbox.len() };
        for (offset, half) in self.seal(packer)?.into_iter().enumerate() {
            self.state.outbox.insert(at + offset, Queued { pass: batch.pass, ..half });
        }
        self.dequeue(Commit::default())
    }

    /// Takes the first batch out of the outbox, once `commit.before` has landed.
    pub(super) fn dequeue(&mut self, commit: Commit) -> Result<(), Error> {
        let done = self.state.outbox.pop_front();
        self.commit(commit)?;
        Ok(done.map_or(Ok(()), |batch| self.settings.outbox.delete(&self.blob_name(&batch)))?)
    }
}
