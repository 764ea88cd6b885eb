//! When a variant gains `blocking`, as that of 0.1.0 does, the rows that the Loader has must become blockable too.

use std::sync::Arc;

use duebridge_control_api::Mapping;
use duebridge_engine::store::{Store, WriteBatch};
use duebridge_engine::{Engine, Error, Progress};
use duebridge_model::Model;
use serde::{Deserialize, Serialize};

use crate::mapping;
use crate::state::POOL;
use crate::workspace::Workspace;

const SPACE: &str = "collector";
const KEY: &str = "adoption";

#[derive(Serialize, Deserialize)]
struct Adoption {
    /// The variant under which the rows were sent.
    earlier: Mapping,
    /// An index into the configured row types, and the last key that has been dealt with.
    object: usize,
    after: Option<String>,
}

/// Keeps a variant that is being replaced, if it could block nothing.
pub(crate) fn prepare(store: &dyn Store, earlier: Mapping, writes: &mut WriteBatch) -> Result<(), Error> {
    let blocks_nothing = |model: Arc<Model>| model.rows.iter().all(|row| row.blocking.is_none());
    if store.get(SPACE, KEY)?.is_none() && mapping::compile(&earlier).is_ok_and(blocks_nothing) {
        writes.then(SPACE).put(KEY, &serde_json::to_vec(&Adoption { earlier, object: 0, after: None })?);
    }
    Ok(())
}

pub(crate) fn advance(store: &Arc<dyn Store>, workspace: &mut Workspace) -> Result<Progress, Error> {
    let Some(bytes) = store.get(SPACE, KEY)? else { return Ok(Progress::Done) };
    let mut adoption: Adoption = serde_json::from_slice(&bytes)?;
    let mut writes = WriteBatch::default();
    match mapping::compile(&adoption.earlier).ok().zip(workspace.rows.get(adoption.object)) {
        Some((model, &row_type)) => {
            let earlier = Engine::open(store.clone(), &model, Vec::new())?.pool(POOL);
            adoption.after = workspace.pipeline.adopt(&earlier, row_type, adoption.after.as_deref())?;
            adoption.object += usize::from(adoption.after.is_none());
            writes.then(SPACE).put(KEY, &serde_json::to_vec(&adoption)?);
        }
        None => writes.then(SPACE).delete(KEY),
    }
    workspace.pipeline.save(workspace.checkpoint(writes)?).map(|()| Progress::More)
}
