//! `refresh`: a run that asks SAP for one debtor instead of for a delta.

use std::collections::BTreeMap;
use std::fmt;

use duebridge_control_api::Overstated;
use duebridge_engine::source::RunContext;
use duebridge_engine::{ERASED, Retries};
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::counts::Counts;
use super::debtor::{parse_debtor, require_debtors};
use super::maintenance::{MaintenanceRun, read_and_publish};
use crate::text::{Table, write_overstated};
use crate::{Host, RunError, sources};

#[derive(Debug, Clone, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct RefreshRequest {
    /// The business partner's number, with or without leading zeros
    #[arg(long, value_name = "ID")]
    pub(super) debtor: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refreshed {
    debtor: String,
    /// Whether SAP returned any row.
    pub(super) found: bool,
    pub(super) objects: Vec<Counts>,
    /// Of the objects of which some rows have not arrived, all rows that may be dunned although they are out of date.
    #[serde(default)]
    overstated: BTreeMap<String, Vec<Overstated>>,
}

pub(super) fn refresh(
    host: &Host,
    request: &RefreshRequest,
    budget: &mut Budget,
) -> Result<Refreshed, RunError> {
    let debtor = parse_debtor(&request.debtor)?;
    let search = budget.search.clone();
    let maintenance =
        MaintenanceRun { retries: Retries::Read, ..MaintenanceRun::new("refresh", budget.deadline) };
    maintenance.run(host, budget, |workspace| {
        require_debtors(workspace.model())?;
        if host.store.get(ERASED, &debtor.0)?.is_some() {
            let id = &debtor.0;
            let error = format!(
                "debtor {id} is erased. If that was a mistake, give `erase --debtor {id} --undo` first"
            );
            return Err(RunError::Failed(error).into());
        }
        let context = RunContext { debtor: Some(debtor.clone()), search, ..workspace.context() };
        read_and_publish(host, workspace, sources::of(host), context)?;
        let objects = Counts::of_workspace(workspace);
        let mut overstated = BTreeMap::new();
        for (&row_type, counts) in
            workspace.rows.iter().zip(&objects).filter(|(_, counts)| counts.falls_short())
        {
            overstated.insert(counts.object.clone(), workspace.overstated(row_type)?);
        }
        overstated.retain(|_, rows| !rows.is_empty());
        Ok(Refreshed {
            overstated,
            debtor: debtor.0.clone(),
            found: objects.iter().any(|counts| counts.received > 0),
            objects,
        })
    })
}

impl fmt::Display for Refreshed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.objects.iter().map(|c| {
            let [read, stored, unchanged, held, rejected, dropped] =
                [c.received, c.stored, c.unchanged, c.held, c.rejected, c.rejected_local]
                    .map(|count| count.to_string());
            [c.object.clone(), read, stored, unchanged, held, rejected, dropped]
        });
        let headings = ["Object", ">Read", ">Stored", ">Unchanged", ">Held", ">Rejected", ">Dropped"];
        write!(f, "Debtor {}\n{}", self.debtor, Table::new(headings, lines))?;
        self.objects.iter().try_for_each(|counts| counts.write_notes(f))?;
        for (object, rows) in &self.overstated {
            write_overstated(f, object, rows)?;
        }
        if !self.found {
            writeln!(
                f,
                "SAP returned nothing for this debtor. Check the number, and what the SAP user may see."
            )?;
        }
        Ok(())
    }
}
