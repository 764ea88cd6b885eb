//! Background work without threads, so that a seed decides when it happens.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use duebridge_engine::{Job, Threads, Worker};

type Slot = Arc<Mutex<Option<Job>>>;

/// A job runs when its worker is joined, or earlier if [`ManualThreads::run_one`] is called.
#[derive(Clone, Default)]
pub struct ManualThreads(Arc<Mutex<VecDeque<Slot>>>);

struct ManualWorker {
    threads: ManualThreads,
    slot: Slot,
}

/// Says whether there was a job.
fn run(slot: &Slot) -> bool {
    let job = slot.lock().unwrap().take();
    job.map(|job| job()).is_some()
}

impl ManualThreads {
    /// Moves so many waiting jobs behind the others, so that later ones overtake them.
    pub fn delay(&self, jobs: usize) {
        let mut slots = self.0.lock().unwrap();
        slots.retain(|slot| slot.lock().unwrap().is_some());
        let jobs = jobs % slots.len().max(1);
        slots.rotate_left(jobs);
    }

    /// Runs the oldest job that has not run yet, and says whether there was one.
    pub fn run_one(&self) -> bool {
        let next = || self.0.lock().unwrap().pop_front();
        std::iter::from_fn(next).any(|slot| run(&slot))
    }
}

impl Threads for ManualThreads {
    fn worker(&self) -> Box<dyn Worker> {
        Box::new(ManualWorker { threads: self.clone(), slot: Slot::default() })
    }
}

impl Worker for ManualWorker {
    fn start(&mut self, job: Job) {
        self.slot = Arc::new(Mutex::new(Some(job)));
        self.threads.0.lock().unwrap().push_back(self.slot.clone());
    }

    fn join(&mut self) {
        run(&self.slot);
    }
}
