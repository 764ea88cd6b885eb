//! `resend`: stops believing that the Loader has what it once accepted.

use std::fmt;

use duebridge_engine::RowState;
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::maintenance::{MaintenanceRun, go_on};
use super::view::{row_type, unknown_row};
use crate::text::Table;
use crate::{Host, RunError};

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct ResendRequest {
    /// Only this object, such as open_items [default: all]
    pub(super) object: Option<String>,
    /// Only the row with this id
    pub(super) id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resent {
    pub(super) objects: Vec<Marked>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Marked {
    pub object: String,
    pub marked: u64,
}

/// How far the marking has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Marking {
    done: Vec<Marked>,
    /// In the next object: the last key, and the rows marked up to it.
    after: Option<String>,
    marked: u64,
}

pub(super) fn resend(
    host: &Host,
    request: &ResendRequest,
    budget: &mut Budget,
    so_far: &mut Marking,
) -> Result<Resent, RunError> {
    let id = request.id.as_deref().map(str::trim);
    MaintenanceRun { sends: false, ..MaintenanceRun::new("resend", budget.deadline) }.run(
        host,
        budget,
        |workspace| {
            let mut rows = workspace.rows.clone();
            if let Some(object) = &request.object {
                let only = row_type(workspace.model(), object)?;
                rows.retain(|&row_type| row_type == only);
                if rows.is_empty() {
                    let error =
                        format!("no run would send {object}, since it is not among the handler's `objects`");
                    return Err(RunError::Config(error).into());
                }
            }
            while let Some(&row_type) = rows.get(so_far.done.len()) {
                let pick = |row: &RowState| id.is_none_or(|id| row.id == id);
                let (marked, last) =
                    workspace.pipeline.resend_some(row_type, so_far.after.as_deref(), &pick)?;
                (so_far.marked, so_far.after) = (so_far.marked + marked, last);
                if so_far.after.is_none() {
                    let object = workspace.model().rows[row_type].name.clone();
                    so_far.done.push(Marked { object, marked: std::mem::take(&mut so_far.marked) });
                }
                if so_far.done.len() < rows.len() {
                    go_on(host, workspace)?;
                }
            }
            let objects = so_far.done.clone();
            match (&request.object, id) {
                (Some(object), Some(id)) if objects.iter().all(|object| object.marked == 0) => {
                    Err(unknown_row(object, id).into())
                }
                _ => Ok(Resent { objects }),
            }
        },
    )
}

impl fmt::Display for Resent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.objects.iter().map(|object| [object.object.clone(), object.marked.to_string()]);
        writeln!(f, "{}The next run sends these rows.", Table::new(["Object", ">Marked"], lines))
    }
}
