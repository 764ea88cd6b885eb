//! Taking in manifests.

use duebridge_config::{Status, Trigger};
use duebridge_control_api::{Manifest, RunStatus};
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::locked::LockedHandler;
use super::runs::{REPORT_COLUMNS, report_from_row, reports_of_run};
use crate::db::params;
use crate::error::Result;
use crate::history::{Latest, LatestReconciliation, Report, RunBrief};
use crate::{Action, Actor};

const FINISHED: &str = "status <> 'running'";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
pub struct Receipt {
    /// False for a repeat of a finished manifest, and for a `running` one that came after the end.
    pub stored: bool,
    /// The data handler's, after this manifest.
    pub status: Status,
}

impl App {
    pub fn report(&self, actor: &Actor, manifest: Manifest) -> Result<Receipt> {
        actor.may_on(Action::Report, &manifest.data_handler_id)?;
        manifest.validate()?;
        let (stored, handler) =
            self.change(&manifest.data_handler_id.clone(), |locked| locked.take(actor, manifest))?;
        self.manifests_taken.inc();
        Ok(Receipt { stored, status: handler.status() })
    }
}

impl LockedHandler<'_> {
    /// Gives [`Receipt::stored`].
    fn take(&mut self, actor: &Actor, manifest: Manifest) -> Result<bool> {
        let mut run = reports_of_run(self.sql, &self.record.id, &manifest.run_id)?;
        let earlier =
            run.iter().map(|report| &report.manifest).find(|earlier| earlier.object == manifest.object);
        if earlier
            .is_some_and(|it| it.status.is_finished() && (!manifest.status.is_finished() || *it == manifest))
        {
            return Ok(false);
        }
        // Arrival must keep its order when the clock steps back.
        let arrival = self.summary.reported_at.map_or(self.now, |last| last.max(self.now));
        let started_at =
            manifest.started_at.or_else(|| run.iter().find_map(|report| report.manifest.started_at));
        let report = Report { run_at: started_at.unwrap_or(arrival), reported_at: self.now, manifest };
        self.store(&report)?;
        self.summary.reported_at = Some(arrival);
        self.summary.began_at =
            Some(self.summary.began_at.map_or(report.run_at, |began| began.min(report.run_at)));
        if report.manifest.status.is_finished() {
            self.note_reconciliation(&report);
            self.follow_outcome(actor, &report.manifest)?;
        }
        run.retain(|other| other.manifest.object != report.manifest.object);
        run.push(report);
        if let Some(brief) = RunBrief::of(&run, &self.record) {
            brief.join(&mut self.recent_runs);
        }
        Ok(true)
    }

    fn store(&mut self, Report { run_at, reported_at, manifest }: &Report) -> Result<()> {
        self.summary.turn += 1;
        let upsert = "INSERT INTO control_manifests (handler, run_id, object, status, run_at, turn, reported_at, body) \
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (handler, run_id, object) \
                      DO UPDATE SET status = $4, run_at = $5, turn = $6, reported_at = $7, body = $8";
        let Manifest { data_handler_id, run_id, object, status, .. } = manifest;
        let (turn, body) = (self.summary.turn, serde_json::to_string(manifest)?);
        let values =
            params![data_handler_id, run_id, object, status.as_str(), *run_at, turn, *reported_at, &body];
        self.sql.query(upsert, values).map(drop)
    }

    fn note_reconciliation(&mut self, Report { run_at, manifest, .. }: &Report) {
        if let Some(lines) = &manifest.reconciliation
            && self.summary.reconciliation.as_ref().is_none_or(|known| known.started_at <= *run_at)
        {
            self.summary.reconciliation = Some(LatestReconciliation {
                run_id: manifest.run_id.clone(),
                started_at: *run_at,
                finished_at: manifest.finished_at.unwrap_or(*run_at),
                lines: lines.clone(),
            });
        }
    }

    /// Only an object's latest finished manifest bears on the status.
    fn follow_outcome(&mut self, actor: &Actor, manifest: &Manifest) -> Result<()> {
        let object = &manifest.object;
        let newest = self.newest(object, FINISHED)?;
        let is_this_run = |report: &Report| report.manifest.run_id == manifest.run_id;
        let is_latest = newest.as_ref().is_some_and(is_this_run);
        if let Some(Latest { delivered, .. }) = self.summary.objects.remove(object) {
            // One more failure need not search back through all the others for the last delivery.
            let delivery_stands =
                manifest.status == RunStatus::Failed && !delivered.as_ref().is_some_and(is_this_run);
            let latest = match newest {
                Some(failed) if delivery_stands && is_latest => Latest { failed: Some(failed), delivered },
                newest => self.latest(object, newest)?,
            };
            self.summary.objects.insert(object.clone(), latest);
        }
        let another_is_failed = self.summary.objects.values().any(|latest| latest.failed.is_some());
        match manifest.status {
            RunStatus::Failed if is_latest => self.apply(actor, Trigger::Failed),
            RunStatus::Delivered if is_latest => self.apply(actor, Trigger::Delivered { another_is_failed }),
            _ => Ok(()),
        }
    }

    /// Makes the summary cover just the configured objects.
    pub(super) fn follow_objects(&mut self) -> Result<()> {
        self.summary.objects.clear();
        for object in self.record.objects.clone() {
            let newest = self.newest(&object, FINISHED)?;
            let latest = self.latest(&object, newest)?;
            self.summary.objects.insert(object, latest);
        }
        Ok(())
    }

    /// `finished` is the object's latest finished manifest.
    fn latest(&mut self, object: &str, finished: Option<Report>) -> Result<Latest> {
        Ok(match finished {
            Some(failed) if failed.manifest.status == RunStatus::Failed => {
                Latest { failed: Some(failed), delivered: self.newest(object, "status = 'delivered'")? }
            }
            delivered => Latest { failed: None, delivered },
        })
    }

    fn newest(&mut self, object: &str, condition: &str) -> Result<Option<Report>> {
        let select = format!(
            "SELECT {REPORT_COLUMNS} FROM control_manifests WHERE handler = $1 AND object = $2 AND {condition} \
             ORDER BY run_at DESC, turn DESC LIMIT 1"
        );
        let row = self.sql.one(&select, params![&self.record.id, object])?;
        row.map(|row| report_from_row(&row).map(Report::condensed)).transpose()
    }
}
