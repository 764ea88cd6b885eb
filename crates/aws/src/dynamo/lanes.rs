//! Calls that are in flight side by side.

use std::sync::{Mutex, PoisonError};

use duebridge_engine::store::StoreError;

/// Part of the format: a lease has this many fences.
pub(super) const LANES: usize = 8;

/// Does the jobs on up to [`LANES`] threads, and gives the results in the jobs' order. After a failure no further
/// job starts, and it returns only when none is in flight.
pub(super) fn in_lanes<J: Send, R: Send>(
    jobs: Vec<J>,
    work: impl Fn(usize, J) -> Result<R, StoreError> + Sync,
) -> Result<Vec<R>, StoreError> {
    let lanes = jobs.len().min(LANES);
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let lane = |lane| -> Result<Vec<(usize, R)>, StoreError> {
        let results: Result<_, _> = std::iter::from_fn(|| waiting().next())
            .map(|(place, job)| Ok((place, work(lane, job)?)))
            .collect();
        results.inspect_err(|_| waiting().by_ref().for_each(drop))
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..lanes).map(|number| scope.spawn(move || lane(number))).collect();
        let mut results = lane(0)?;
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    })
}
