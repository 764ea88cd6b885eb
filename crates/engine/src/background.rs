//! Work that goes on while its caller does other things.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};

pub type Job = Box<dyn FnOnce() + Send>;

/// Where background work is done. A simulation has its own, which runs each job when its seed says so.
pub trait Threads: Send + Sync {
    fn worker(&self) -> Box<dyn Worker>;
}

/// Does one job at a time.
pub trait Worker: Send {
    fn start(&mut self, job: Job);
    /// Returns once the job that was started has ended.
    fn join(&mut self);
}

pub struct SystemThreads;

/// A thread that ends when its worker is dropped.
struct Thread {
    jobs: Sender<Job>,
    ended: Receiver<()>,
}

impl Threads for SystemThreads {
    fn worker(&self) -> Box<dyn Worker> {
        let (jobs, queue) = channel::<Job>();
        let (end, ended) = channel();
        std::thread::spawn(move || {
            queue.iter().try_for_each(|job| {
                job();
                end.send(())
            })
        });
        Box::new(Thread { jobs, ended })
    }
}

impl Worker for Thread {
    fn start(&mut self, job: Job) {
        self.jobs.send(job).ok();
    }

    fn join(&mut self) {
        self.ended.recv().ok();
    }
}

/// One job at a time, with its result. No job outlives it.
pub struct Background<T> {
    worker: Box<dyn Worker>,
    result: Option<Receiver<std::thread::Result<T>>>,
}

impl<T: Send + 'static> Background<T> {
    pub fn new(threads: &dyn Threads) -> Self {
        Self { worker: threads.worker(), result: None }
    }

    /// Whether a job was started and its result not yet taken.
    pub fn is_busy(&self) -> bool {
        self.result.is_some()
    }

    /// The result of an earlier job is discarded.
    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        self.wait();
        let (done, result) = channel();
        self.worker.start(Box::new(move || drop(done.send(catch_unwind(AssertUnwindSafe(job))))));
        self.result = Some(result);
    }

    /// The result of the job that was started, if one was.
    pub fn wait(&mut self) -> Option<T> {
        let result = self.result.take()?;
        self.worker.join();
        Some(result.recv().ok()?.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        if self.result.is_some() {
            self.worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_result_is_given_once_and_the_last_job_ends_before_the_drop_does() {
        let (mut background, (ended, heard)) = (Background::new(&SystemThreads), channel());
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
        let mut background = Background::<()>::new(&SystemThreads);
        background.start(|| panic!("in the job"));
        background.wait();
    }
}
