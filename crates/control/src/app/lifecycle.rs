//! Handing a data handler to its pipeline and its collector.

use duebridge_config::{DesiredState, Status, Trigger, check_http_url};
use duebridge_control_api::Mapping;

use super::locked::HandlerWriter;
use super::record::{Handler, read_record};
use super::variant_versions::{Stored, stored_version, version_in_use};
use crate::db::Database;
use crate::error::{Error, Result};
use crate::{Action, Actor, Role};

pub struct Lifecycle {
    pub(super) db: Database,
    pub(super) writer: HandlerWriter,
    pub(crate) public_url: Option<String>,
}

impl Lifecycle {
    /// A valid `--config`. `reached_at` is the address that the caller used, for want of a public one.
    pub fn desired_state(&self, actor: &Actor, id: &str, reached_at: &str) -> Result<DesiredState> {
        actor.may_on(Action::ReadDesiredState, id)?;
        let url = self.public_url.as_deref().unwrap_or(reached_at);
        let deployable = |record: &DesiredState| match record.missing() {
            missing if missing.is_empty() => check_http_url(url, record.allow_http).map_err(Error::PublicUrl),
            missing => Err(Error::Incomplete { missing }),
        };
        let mut state = self.db.read(|sql| read_record(sql, id))?;
        deployable(&state)?;
        if actor.role == Role::Pipeline && state.status == Some(Status::Draft) {
            let ((), handler) = self.writer.change(id, |locked| {
                deployable(&locked.record)?;
                locked.apply(actor, Trigger::PipelineRead)
            })?;
            state = handler.record;
        }
        Ok(DesiredState { control_plane_url: Some(url.into()), ..state })
    }

    /// An employee's pause or resume, or a pipeline's report.
    pub fn set_status(&self, actor: &Actor, id: &str, status: Status) -> Result<Handler> {
        actor.may_on(Action::SetStatus, id)?;
        let trigger = match actor.role {
            Role::Employee => Trigger::EmployeeSets(status),
            _ => Trigger::PipelineReports(status),
        };
        let ((), mut handler) = self.writer.change(id, |locked| locked.apply(actor, trigger))?;
        if actor.may(Action::Read).is_err() {
            handler.findings.clear();
            handler.recent_runs.clear();
        }
        Ok(handler)
    }

    /// Of the version that runs use, unless another is asked for.
    pub(crate) fn mapping(&self, actor: &Actor, id: &str, version: Option<u32>) -> Result<Mapping> {
        actor.may_on(Action::ReadMapping, id)?;
        self.db.read(|sql| {
            let record = read_record(sql, id)?;
            let Stored { this, resolved, .. } = match version {
                Some(_) => stored_version(sql, &record.variant, version)?,
                None => version_in_use(sql, &record)?,
            };
            let status = record.status.unwrap_or_default();
            Ok(Mapping { variant: this.name, version: this.version, model: resolved, status })
        })
    }
}
