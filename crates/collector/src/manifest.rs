//! A run's manifests.

use duebridge_control_api::{Manifest, RELEASE, Reason, ReasonKind, RunStatus};
use duebridge_engine::{self as engine, Tally};
use jiff::Timestamp;

use crate::state::Run;

/// The manifest of the first object that has not ended, as far as the counts go.
pub(crate) fn running(run: &Run, tally: impl FnOnce(&str) -> Option<Tally>) -> Option<Manifest> {
    let object = run.objects.get(run.manifests.len()).filter(|_| !run.ended)?;
    let Tally {
        received,
        in_window,
        carried,
        stored,
        rejected,
        rejected_local,
        merged,
        unchanged,
        refreshed,
        held,
        reasons,
        ..
    } = tally(object).unwrap_or_default();
    Some(Manifest {
        data_handler_id: run.handler.clone(),
        run_id: run.id.clone(),
        object: object.clone(),
        status: RunStatus::Running,
        started_at: Some(run.started_at),
        watermark_from: run.from,
        watermark_to: Some(run.to),
        received,
        in_window: Some(in_window),
        stored,
        rejected,
        rejected_local,
        merged,
        unchanged,
        refreshed,
        held,
        carried,
        reasons: reasons.into_iter().map(reason).collect(),
        collector_version: Some(RELEASE.to_owned()),
        variant: run.variant.as_ref().map(|(name, _)| name.clone()),
        variant_version: run.variant.as_ref().map(|(_, version)| *version),
        ..Manifest::default()
    })
}

pub(crate) fn failed(running: Manifest, error: &str, now: Timestamp) -> Manifest {
    Manifest { status: RunStatus::Failed, error: Some(error.to_owned()), finished_at: Some(now), ..running }
}

pub(crate) fn reason(engine::Reason { kind, code, count, keys, since }: engine::Reason) -> Reason {
    let kind = match kind {
        engine::ReasonKind::Rule => ReasonKind::Rule,
        engine::ReasonKind::Unmappable => ReasonKind::Unmappable,
        engine::ReasonKind::Rejected => ReasonKind::Rejected,
        engine::ReasonKind::Held => ReasonKind::Held,
        engine::ReasonKind::MassRemoval => ReasonKind::MassRemoval,
    };
    Reason { kind, code, count, keys, since }
}
