//! The manifests of earlier runs, and those that the control plane has yet to get.

use duebridge_control_api::{Manifest, RunStatus};
use duebridge_engine::store::{Store, WriteBatch};

use crate::RunError;
use crate::state::{Run, State};

/// Each run's manifests, newest first.
const RUNS: &str = "runs";
/// One manifest each, oldest first.
pub(crate) const UNSENT: &str = "unsent";
pub(crate) const KEPT_RUNS: usize = 100;

/// The final manifests of the current run or one of the last hundred. A skipped run has none.
pub fn manifests(store: &dyn Store, run_id: &str) -> Result<Vec<Manifest>, RunError> {
    let of_run =
        |manifests: &Vec<Manifest>| manifests.first().is_some_and(|manifest| manifest.run_id == run_id);
    Ok(recent(store, KEPT_RUNS)?.into_iter().find(of_run).unwrap_or_default())
}

/// Whether the run with these final manifests has delivered every object. A pause between two objects leaves no trace
/// in them, so the state is asked too.
pub fn has_delivered(store: &dyn Store, manifests: &[Manifest]) -> Result<bool, RunError> {
    let Some(first) = manifests.first() else { return Ok(false) };
    Ok(manifests.iter().all(|manifest| manifest.status == RunStatus::Delivered)
        && !State::load(store)?.run.is_some_and(|run| run.id == first.run_id && run.paused))
}

/// The manifests of the latest runs, newest first.
pub(crate) fn recent(store: &dyn Store, limit: usize) -> Result<Vec<Vec<Manifest>>, RunError> {
    let mut runs: Vec<Vec<Manifest>> = State::load(store)?.run.map(|run| run.manifests).into_iter().collect();
    for (_, bytes) in store.scan(RUNS, "", None, limit)? {
        runs.push(serde_json::from_slice(&bytes)?);
    }
    runs.retain(|manifests| !manifests.is_empty());
    runs.dedup_by(|a, b| a[0].run_id == b[0].run_id);
    runs.truncate(limit);
    Ok(runs)
}

/// Files the run that was pass number `pass`, with its unsent manifests if there is a control plane.
pub(crate) fn file(store: &dyn Store, run: &Run, pass: u64, reports: bool) -> Result<WriteBatch, RunError> {
    let key = |pass: u64| format!("{:020}", u64::MAX - pass);
    let mut changes = WriteBatch::default();
    let runs = changes.then(RUNS);
    runs.put(&key(pass), &serde_json::to_vec(&run.manifests)?);
    for (old, _) in store.scan(RUNS, "", Some(&key(pass.saturating_sub(KEPT_RUNS as u64))), KEPT_RUNS)? {
        runs.delete(&old);
    }
    let unsent = changes.then(UNSENT);
    // All of them: a run that could not read its state has reported its first object as the one that failed.
    let owed = reports && run.sent < run.manifests.len();
    for (index, manifest) in run.manifests.iter().enumerate().filter(|_| owed) {
        unsent.put(&format!("{pass:020}-{index:04}"), &serde_json::to_vec(manifest)?);
    }
    Ok(changes)
}
