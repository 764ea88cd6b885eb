//! Work that goes on while its caller does other things.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{JoinHandle, Result};

type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// Does one job at a time on a thread that it keeps, since a new one for each starts with cold memory. No job
/// outlives it.
pub struct Background<T> {
    worker: Option<Worker<T>>,
    busy: bool,
}

struct Worker<T> {
    jobs: Sender<Job<T>>,
    results: Receiver<Result<T>>,
    thread: JoinHandle<()>,
}

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self { worker: None, busy: false }
    }
}

impl<T: Send + 'static> Background<T> {
    /// Whether a job was started and its result not yet taken.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// The result of an earlier job is let go.
    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        self.wait();
        let worker = self.worker.get_or_insert_with(|| {
            let ((jobs, inbox), (done, results)) = (channel::<Job<T>>(), channel());
            let work =
                move || inbox.iter().for_each(|job| drop(done.send(catch_unwind(AssertUnwindSafe(job)))));
            Worker { jobs, results, thread: std::thread::spawn(work) }
        });
        self.busy = worker.jobs.send(Box::new(job)).is_ok();
    }

    /// The result of the job that was started, if one was.
    pub fn wait(&mut self) -> Option<T> {
        let worker = self.worker.as_ref().filter(|_| std::mem::take(&mut self.busy))?;
        Some(worker.results.recv().ok()?.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        if let Some(Worker { jobs, thread, .. }) = self.worker.take() {
            drop(jobs);
            drop(thread.join());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_result_is_given_once_and_the_last_job_ends_before_the_drop_does() {
        let (mut background, (ended, heard)) = (Background::default(), channel());
        assert_eq!(background.wait(), None);
        background.start(|| 1);
        assert_eq!((background.is_busy(), background.wait(), background.wait()), (true, Some(1), None));
        background.start(move || ended.send(2).map_or(0, |()| 2));
        drop(background);
        assert_eq!(heard.try_recv(), Ok(2));
    }

    #[test]
    #[should_panic(expected = "in the job")]
    fn a_panic_reaches_the_one_who_waits() {
        let mut background = Background::<()>::default();
        background.start(|| panic!("in the job"));
        background.wait();
    }
}
