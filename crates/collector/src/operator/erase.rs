//! `erase`: takes one debtor out of the Loader and the state, for good.

use std::fmt;

use duebridge_control_api::OpenAmounts;
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Checkpoint, Debtor, ERASED, Search};
use duebridge_source_odata::{PageArchive, last_day_of_debtor, thin_archive};
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::debtor::{parse_debtor, require_debtors};
use super::maintenance::MaintenanceRun;
use super::rejects::Reject;
use super::still_open::{StillOpen, open_table};
use super::view::is_shown;
use crate::error::Interrupt;
use crate::text::{Table, plain};
use crate::workspace::Workspace;
use crate::{Host, RunError, mapping, sap_words};

#[derive(Debug, Clone, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    /// The business partner's number, with or without leading zeros
    #[arg(long, value_name = "ID")]
    pub(super) debtor: String,
    /// Let the debtor's rows come back; `refresh` then reads them
    #[arg(long)]
    #[serde(default)]
    pub undo: bool,
    /// Only show what the Loader has of the debtor, and what is still open
    #[arg(long, conflicts_with = "undo")]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Erased {
    debtor: String,
    /// Whether their rows are kept from coming back.
    erased: bool,
    /// Whether they were before.
    erased_before: bool,
    pub(super) objects: Vec<Deleted>,
    /// What they still had open.
    #[serde(default)]
    pub(super) open: Vec<OpenAmounts>,
    /// How many stored items held something of theirs.
    items: usize,
    /// Deletes that the Loader refused. Their parents have not been tried.
    pub(super) refused: Vec<Reject>,
    /// The first day on which a run deletes the last archived page that holds them.
    pub(super) archive_expires: Option<Date>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Deleted {
    pub object: String,
    pub deleted: u64,
}

/// How far an erasure has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Erasing {
    result: Erased,
    stage: ErasureStage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum ErasureStage {
    #[default]
    Counting,
    Deleting,
    Thinning,
    /// Looks for the last archived page that holds the debtor, which needs no lease.
    Dating,
}

pub(super) fn erase(
    host: &Host,
    request: &EraseRequest,
    budget: &mut Budget,
    so_far: &mut Erasing,
) -> Result<Erased, RunError> {
    let (debtor, search) = (parse_debtor(&request.debtor)?, budget.search.clone());
    (so_far.result.debtor, so_far.result.erased) = (debtor.0.clone(), !request.undo);
    if so_far.stage != ErasureStage::Dating {
        // Only the searches are broken off. What they find is one debtor's, and is deleted in one go.
        let maintenance =
            MaintenanceRun { sends: !request.undo, is_erasure: true, ..MaintenanceRun::new("erase", None) };
        let outcome = maintenance.run(host, budget, |workspace| {
            require_debtors(workspace.model())?;
            if so_far.stage == ErasureStage::Counting {
                so_far.result.erased_before = host.store.get(ERASED, &debtor.0)?.is_some();
            }
            if !request.undo {
                return so_far.take_out(host, workspace, &debtor, &search);
            }
            let mut records = WriteBatch::default();
            records.then(ERASED).delete(&debtor.0);
            Ok(workspace.pipeline.save(Checkpoint { position: None, records })?)
        });
        outcome.map_err(|error| match error {
            RunError::Failed(cause) if !budget.is_used_up => RunError::Failed(format!(
                "{}. The command has not finished; give it again",
                cause.trim_end_matches('.')
            )),
            other => other,
        })?;
    }
    if !request.undo {
        let model =
            mapping::compile(&mapping::stored(&*host.store)?.ok_or_else(duebridge_engine::Error::damaged)?)?;
        let last_day = last_day_of_debtor(&PageArchive(host.raw.clone()), &model, &debtor, &search);
        let kept = (i64::from(host.config.retention_days) + 1).days();
        so_far.result.archive_expires = last_day
            .map_err(|error| budget.explain(host, "erase", error))?
            .map(|day| day.saturating_add(kept));
    }
    Ok(so_far.result.clone())
}

impl Erasing {
    fn take_out(
        &mut self,
        host: &Host,
        workspace: &mut Workspace,
        debtor: &Debtor,
        search: &Search,
    ) -> Result<(), Interrupt> {
        let (model, result) = (workspace.model().clone(), &mut self.result);
        if self.stage == ErasureStage::Counting {
            result.open =
                StillOpen::count(host, &workspace.pool, workspace.pipeline.ledgers(), debtor, search)?.open;
            self.stage = ErasureStage::Deleting;
        }
        if self.stage == ErasureStage::Deleting {
            let erasure = workspace.pipeline.erase(debtor, search)?;
            workspace.pipeline.save(Checkpoint { position: None, records: sap_words::forget() })?;
            result.items = erasure.items;
            result.objects = erasure
                .deleted
                .into_iter()
                .filter(|(row, _)| is_shown(host, &model, *row))
                .map(|(row, deleted)| Deleted { object: model.rows[row].name.clone(), deleted })
                .collect();
            result.refused = erasure
                .refused
                .iter()
                .filter_map(|(row, state)| Reject::of(&model.rows[*row].name, state))
                .collect();
            self.stage = ErasureStage::Thinning;
        }
        thin_archive(&PageArchive(host.raw.clone()), &workspace.pool, search)?;
        self.stage = ErasureStage::Dating;
        Ok(())
    }
}

impl fmt::Display for Erased {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.debtor;
        match (self.erased, self.erased_before) {
            (false, true) => {
                return writeln!(
                    f,
                    "Debtor {id} may come back. `refresh --debtor {id}` reads their rows now."
                );
            }
            (false, false) => return writeln!(f, "Debtor {id} was not erased. Nothing has changed."),
            (true, false) if self.items == 0 && self.objects.iter().all(|object| object.deleted == 0) => {
                writeln!(
                    f,
                    "Nothing was stored of debtor {id}. If the number is wrong, give `erase --debtor {id} --undo`."
                )?;
            }
            _ => {
                let lines =
                    self.objects.iter().map(|object| [object.object.clone(), object.deleted.to_string()]);
                write!(f, "Debtor {id}\n{}", Table::new(["Object", ">Deleted at the Loader"], lines))?;
            }
        }
        if !self.open.is_empty() {
            write!(f, "They still had this open\n{}", open_table(&self.open))?;
        }
        for Reject { object, id, code, message, .. } in &self.refused {
            writeln!(
                f,
                "  {}",
                plain(&format!("The Loader refused to delete {object} {id}: {message} ({code})"))
            )?;
        }
        if !self.refused.is_empty() {
            writeln!(
                f,
                "The erasure is not complete. Clear the cause at the Loader, then give the command again."
            )?;
        }
        writeln!(f, "Their data has left the state, and runs drop their rows from now on.")?;
        match self.archive_expires {
            Some(day) => writeln!(
                f,
                "The last archived page that holds them is deleted by the first run on or after {day}."
            ),
            None => writeln!(f, "No archived page holds them."),
        }
    }
}
