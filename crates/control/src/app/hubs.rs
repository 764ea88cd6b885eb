//! Taking in the reports of hubs.

use duebridge_config::rules::one_line;
use duebridge_config::{Invalid, Status, Trigger, check_id};
use duebridge_control_api::HubReport;

use super::locked::{HandlerWriter, LockedHandler};
use crate::error::{Error, Result};
use crate::history::HubStatus;
use crate::limits::limit_target;
use crate::{Action, Actor};

const MOST_POOLS_OR_TARGETS: usize = 200;

pub struct Hubs {
    pub(super) writer: HandlerWriter,
}

impl Hubs {
    /// The first report turns a draft into a hub.
    pub fn report(&self, actor: &Actor, id: &str, mut report: HubReport) -> Result<()> {
        actor.may_on(Action::Report, id)?;
        validate(&report)?;
        report.targets.iter_mut().for_each(limit_target);
        let is_down = report.targets.iter().any(|target| target.error.is_some());
        let outcome = if is_down { Trigger::Failed } else { Trigger::Delivered { another_is_failed: false } };
        self.writer.change(id, |locked| {
            if !locked.record.is_hub {
                become_hub(locked, actor)?;
            }
            locked.summary.hub = Some(HubStatus { seen_at: locked.now, report });
            locked.apply(actor, outcome)
        })?;
        Ok(())
    }
}

fn validate(report: &HubReport) -> Result<(), Invalid> {
    let mut faults = Invalid::default();
    faults.check("version", if report.version.is_empty() { Ok(()) } else { one_line(&report.version, 200) });
    for (field, count) in [("pools", report.pools.len()), ("targets", report.targets.len())] {
        let too_many = format!("must be at most {MOST_POOLS_OR_TARGETS}; split the hub");
        faults.require(count <= MOST_POOLS_OR_TARGETS, field, &too_many);
    }
    faults.check("pools", report.pools.iter().try_for_each(|pool| check_id(&pool.name)));
    faults.check(
        "targets",
        report.targets.iter().try_for_each(|it| check_id(&it.pool).and(check_id(&it.name))),
    );
    faults.into_result()
}

fn become_hub(locked: &mut LockedHandler, actor: &Actor) -> Result<()> {
    if locked.status() != Status::Draft || !locked.record.sap.base_url.is_empty() {
        let detail =
            "this data handler is a collector's; create one without an SAP address for the hub".into();
        return Err(Error::Conflict { code: "not_a_hub", detail });
    }
    locked.record.is_hub = true;
    locked.record.revision = locked.record.revision.map(|revision| revision + 1);
    locked.apply(actor, Trigger::PipelineRead)?;
    locked.apply(actor, Trigger::PipelineReports(Status::Active))
}

/// For what only a collector can be asked.
pub(super) fn refuse_hub(locked: &LockedHandler) -> Result<()> {
    let detail = "this data handler is a hub, which only reports; use the hub's own API or settings".into();
    if locked.record.is_hub { Err(Error::Conflict { code: "is_a_hub", detail }) } else { Ok(()) }
}
