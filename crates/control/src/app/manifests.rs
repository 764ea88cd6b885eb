//! Taking in manifests.

use duebridge_config::Status;
use duebridge_control_api::Manifest;
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use utoipa::ToSchema;

use super::locked::{HandlerWriter, LockedHandler};
use super::outcomes::follow_outcome;
use super::runs::reports_of_run;
use crate::db::params;
use crate::error::Result;
use crate::history::{LatestReconciliation, Report, RunBrief};
use crate::{Action, Actor};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
pub struct Receipt {
    /// False for a repeat of a finished manifest, and for a `running` one that came after the end.
    pub stored: bool,
    /// The data handler's, after this manifest.
    pub status: Status,
}

pub struct Manifests {
    pub(super) writer: HandlerWriter,
    pub(crate) taken: Counter,
}

impl Manifests {
    pub fn report(&self, actor: &Actor, manifest: Manifest) -> Result<Receipt> {
        actor.may_on(Action::Report, &manifest.data_handler_id)?;
        manifest.validate()?;
        let (stored, handler) =
            self.writer.change(&manifest.data_handler_id.clone(), |locked| take(locked, actor, manifest))?;
        self.taken.inc();
        Ok(Receipt { stored, status: handler.status() })
    }
}

/// Gives [`Receipt::stored`].
fn take(locked: &mut LockedHandler, actor: &Actor, manifest: Manifest) -> Result<bool> {
    let mut run = reports_of_run(locked.sql, &locked.record.id, &manifest.run_id)?;
    let earlier = run.iter().map(|report| &report.manifest).find(|earlier| earlier.object == manifest.object);
    if earlier
        .is_some_and(|it| it.status.is_finished() && (!manifest.status.is_finished() || *it == manifest))
    {
        return Ok(false);
    }
    // Arrival must keep its order when the clock steps back.
    let arrival = locked.summary.reported_at.map_or(locked.now, |last| last.max(locked.now));
    let started_at = manifest.started_at.or_else(|| run.iter().find_map(|report| report.manifest.started_at));
    let report = Report { run_at: started_at.unwrap_or(arrival), reported_at: locked.now, manifest };
    store(locked, &report)?;
    locked.summary.reported_at = Some(arrival);
    locked.summary.began_at =
        Some(locked.summary.began_at.map_or(report.run_at, |began| began.min(report.run_at)));
    if report.manifest.status.is_finished() {
        note_reconciliation(locked, &report);
        follow_outcome(locked, actor, &report.manifest)?;
    }
    run.retain(|other| other.manifest.object != report.manifest.object);
    run.push(report);
    if let Some(brief) = RunBrief::of(&run, &locked.record) {
        brief.join(&mut locked.recent_runs);
    }
    Ok(true)
}

fn store(locked: &mut LockedHandler, Report { run_at, reported_at, manifest }: &Report) -> Result<()> {
    locked.summary.turn += 1;
    let upsert = "INSERT INTO control_manifests (handler, run_id, object, status, run_at, turn, reported_at, body) \
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (handler, run_id, object) \
                      DO UPDATE SET status = $4, run_at = $5, turn = $6, reported_at = $7, body = $8";
    let Manifest { data_handler_id, run_id, object, status, .. } = manifest;
    let turn = locked.summary.turn;
    let body = serde_json::to_string(manifest)?;
    let values =
        params![data_handler_id, run_id, object, status.as_str(), *run_at, turn, *reported_at, &body];
    locked.sql.run(upsert, values)
}

fn note_reconciliation(locked: &mut LockedHandler, Report { run_at, manifest, .. }: &Report) {
    if let Some(lines) = &manifest.reconciliation
        && locked.summary.reconciliation.as_ref().is_none_or(|known| known.started_at <= *run_at)
    {
        locked.summary.reconciliation = Some(LatestReconciliation {
            run_id: manifest.run_id.clone(),
            started_at: *run_at,
            finished_at: manifest.finished_at.unwrap_or(*run_at),
            lines: lines.clone(),
        });
    }
}
