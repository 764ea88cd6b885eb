//! A run's manifests, and its end.

use duebridge_control_api::{Manifest, Reason, ReasonKind, Reconciliation, RunStatus};
use duebridge_engine::{self as engine, Tally, Total};
use duebridge_model::RowTypeId;
use jiff::Timestamp;

use crate::error::Halt;
use crate::itinerary::reconciles;
use crate::session::Session;
use crate::state::{Mode, Position, Run};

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
        held,
        reasons,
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
        held,
        carried,
        reasons: reasons.into_iter().map(reason).collect(),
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

impl Session<'_> {
    pub(crate) fn running(&self) -> Option<Manifest> {
        running(&self.run, |object| self.publisher.state().tallies.get(object).cloned())
    }

    /// Ends the run with its current object failed, unless it has ended. The next commit stores it.
    pub(crate) fn end_with(&mut self, error: &str) {
        let failed = self.running().map(|running| failed(running, error, self.host.clock.now()));
        self.run.manifests.extend(failed);
        self.run.ended = true;
        self.run.inbox.clear();
    }

    pub(crate) fn conclude(&mut self, row_type: RowTypeId) -> Result<(), Halt> {
        self.publisher.flush()?;
        let mut manifest = self.running().ok_or_else(engine::Error::damaged)?;
        (manifest.status, manifest.finished_at) = (RunStatus::Delivered, Some(self.host.clock.now()));
        if reconciles(&self.model, row_type, self.run.mode) {
            manifest.reconciliation = Some(self.reconciliation(&manifest.object));
        }
        self.run.manifests.push(manifest.clone());
        self.run.announced = false;
        if self.rows.last() == Some(&row_type) {
            self.run.ended = true;
            self.state.watermark = self.state.watermark.max(Some(self.run.to));
            let day = Some(self.host.day(self.run.to));
            if self.run.mode >= Mode::Reconcile {
                self.state.reconciled = day;
            }
            if self.run.mode >= Mode::Deep {
                self.state.deep_reconciled = day;
            }
            if let Some(full) = self.state.full_read.take() {
                self.state.scope = full.scope;
            }
        }
        self.save_at(Position::End)?;
        self.host.progress.iter().for_each(|progress| progress(&manifest));
        Ok(())
    }

    fn reconciliation(&mut self, object: &str) -> Vec<Reconciliation> {
        let sap = self.publisher.state().read_totals.get(object).cloned().unwrap_or_default().0;
        let (codes, loader) = (&self.host.config.company_codes, std::mem::take(&mut self.run.totals).0);
        let mut groups: Vec<(&String, &String)> =
            sap.iter().chain(&loader).map(|total| (&total.group, &total.currency)).collect();
        groups.retain(|(code, _)| codes.is_empty() || codes.contains(code));
        groups.sort();
        groups.dedup();
        let line = |(code, currency): (&String, &String)| {
            let find = |totals: &[Total]| {
                totals.iter().find(|total| (&total.group, &total.currency) == (code, currency)).cloned()
            };
            let (sap, loader) = (find(&sap).unwrap_or_default(), find(&loader).unwrap_or_default());
            // A sum of nothing has no digits of its own.
            let zero = rust_decimal::Decimal::new(0, sap.amount.scale().max(loader.amount.scale()));
            let written = |amount: rust_decimal::Decimal| if amount.is_zero() { zero } else { amount };
            Reconciliation {
                company_code: code.clone(),
                currency: currency.clone(),
                sap_count: sap.count,
                sap_amount: written(sap.amount),
                loader_count: loader.count,
                loader_amount: written(loader.amount),
                explained: written(loader.explained),
            }
        };
        groups.into_iter().map(line).collect()
    }
}
