//! The requests that are on their way to the target while the pipeline goes on.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::batch::StoredBatch;
use super::queued::Cargo;
use crate::target::{Answer, Batch, Target};
use crate::{Background, Queued, Settings, Threads};

/// One request for a batch, which any thread can make.
pub(super) struct Request {
    pub target: Arc<dyn Target>,
    pub settings: Arc<Settings>,
    pub batch: Queued,
    pub stored: StoredBatch,
    /// A server error is expected, and not worth further attempts.
    pub suspect: bool,
}

pub(super) struct Exchange {
    pub stored: StoredBatch,
    pub sent_at: Timestamp,
    pub was_retried: bool,
    pub answer: Answer,
}

impl Request {
    pub(super) fn make(self) -> Exchange {
        let Queued { object, sequence, key, rows, lane, job, .. } = &self.batch;
        let batch = Batch {
            deletes: lane.cargo == Cargo::Deletes,
            suspect: self.suspect && job.is_none(),
            interrupted: &*self.settings.interrupted,
            ..Batch::new(object, *sequence, key, *rows, &self.stored.body)
        };
        let sent_at = self.settings.clock.now();
        let answer = match job {
            Some(job) => self.target.poll(&batch, &job.address),
            None => self.target.send(&batch),
        };
        Exchange { stored: self.stored, sent_at, was_retried: !self.suspect, answer }
    }
}

/// No request may outlive its lease, so dropping this waits for all. Their batches then stay in the outbox, so the
/// answers can be discarded.
#[derive(Default)]
pub(super) struct InFlight {
    /// Each with the sequence number of the batch that it is busy with.
    workers: Vec<(Option<u64>, Background<Exchange>)>,
    answered: HashMap<u64, Exchange>,
}

impl InFlight {
    pub(super) fn has(&self, sequence: u64) -> bool {
        self.answered.contains_key(&sequence) || self.workers.iter().any(|(busy, _)| *busy == Some(sequence))
    }

    /// How many batches have been sent, and their answers not taken.
    pub(super) fn len(&self) -> usize {
        self.answered.len() + self.workers.iter().filter(|(busy, _)| busy.is_some()).count()
    }

    pub(super) fn start(&mut self, threads: &dyn Threads, request: Request) {
        let place = self.workers.iter().position(|(busy, _)| busy.is_none()).unwrap_or_else(|| {
            self.workers.push((None, Background::new(threads)));
            self.workers.len() - 1
        });
        let (busy, worker) = &mut self.workers[place];
        *busy = Some(request.batch.sequence);
        worker.start(move || request.make());
    }

    /// Waits for the batch's answer, if it is on its way.
    pub(super) fn take(&mut self, sequence: u64) -> Option<Exchange> {
        let busy = self.workers.iter_mut().find(|(busy, _)| *busy == Some(sequence));
        let Some((busy, worker)) = busy else { return self.answered.remove(&sequence) };
        *busy = None;
        worker.wait()
    }

    /// Waits until no request is on its way, and keeps the answers.
    pub(super) fn settle(&mut self) {
        for (busy, worker) in &mut self.workers {
            self.answered.extend(busy.take().zip(worker.wait()));
        }
    }
}
