//! Parents that turn out to be missing only once their children have been read, when their own objects have ended.

use duebridge_control_api::{Manifest, ReasonKind, RunStatus};
use duebridge_engine::{self as engine, Error, Extent, Progress};
use duebridge_model::RowTypeId;

use crate::manifest;
use crate::plan::parents;
use crate::workspace::Workspace;

/// Whether a row that this run has compared waits for a parent.
pub(crate) fn are_wanted(workspace: &Workspace, row_type: RowTypeId) -> bool {
    let model = workspace.model();
    let tally = workspace.pipeline.status().tallies.get(&model.rows[row_type].name);
    let held = tally.iter().flat_map(|tally| &tally.reasons).filter(|it| it.kind == engine::ReasonKind::Held);
    let mut awaited = held.filter_map(|reason| model.row(reason.code.strip_prefix("waits_for_")?));
    let parents = parents(model, &workspace.rows, row_type);
    !workspace.lacks_documents(row_type) && awaited.any(|row| parents.contains(&row))
}

/// Makes one step of publishing them. The manifests that then have other counts are reported again.
pub(crate) fn send(workspace: &mut Workspace, row_type: RowTypeId) -> Result<Progress, Error> {
    let mut parents = parents(workspace.model(), &workspace.rows, row_type);
    parents.retain(|&parent| !workspace.lacks_documents(parent));
    if workspace.pipeline.publish(Extent::Pending, &parents)? == Progress::More {
        return Ok(Progress::More);
    }
    for parent in parents {
        let refusal =
            workspace.note_refusal(parent).and_then(|name| workspace.run.failures.get(&name).cloned());
        let Workspace { run, rows, pipeline, .. } = &mut *workspace;
        let place = rows.iter().position(|&row| row == parent).ok_or_else(Error::damaged)?;
        let old = run.manifests.get(place).ok_or_else(Error::damaged)?;
        let tally = pipeline.status().tallies.get(&old.object).cloned().unwrap_or_default();
        let mut new = manifest::with_counts(old.clone(), tally);
        // A source's held deletes are in no tally.
        let of_sources =
            old.reasons.iter().filter(|it| it.kind == ReasonKind::MassRemoval && it.since.is_none());
        new.reasons.extend(of_sources.cloned());
        if refusal.is_some() && new.error.is_none() {
            new = Manifest { status: RunStatus::Failed, error: refusal, ..new };
        }
        if new != *old {
            (run.manifests[place], run.sent) = (new, run.sent.min(place));
        }
    }
    Ok(Progress::Done)
}
