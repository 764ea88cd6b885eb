use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Where a data handler stands in its life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Draft,
    Provisioning,
    Active,
    Error,
    Paused,
    /// For good. A pipeline or collector is never told this: its token is revoked.
    Retired,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Draft, Self::Provisioning, Self::Active, Self::Error, Self::Paused, Self::Retired];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Provisioning => "provisioning",
            Self::Active => "active",
            Self::Error => "error",
            Self::Paused => "paused",
            Self::Retired => "retired",
        }
    }

    pub fn schedule_is_on(self) -> bool {
        matches!(self, Self::Active | Self::Error)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Something that may change a status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The pipeline has read a complete desired state.
    PipelineRead,
    PipelineReports(Status),
    EmployeeSets(Status),
    /// An object's latest finished manifest is now a `failed` one.
    Failed,
    /// An object's latest finished manifest is now a `delivered` one.
    Delivered {
        another_is_failed: bool,
    },
}

/// A request that the lifecycle has no step for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the data handler is `{from}` and cannot be set to `{to}`: {remedy}")]
pub struct Refusal {
    pub from: Status,
    pub to: Status,
    pub remedy: &'static str,
}

/// The whole lifecycle. Reads and manifests are never refused; they may leave the status as it is.
pub fn next_status(from: Status, trigger: Trigger) -> Result<Status, Refusal> {
    use Status::{Active, Draft, Error, Paused, Provisioning, Retired};
    use Trigger::{Delivered, EmployeeSets, Failed, PipelineRead, PipelineReports};

    let refuse = |to, remedy| Err(Refusal { from, to, remedy });
    match (from, trigger) {
        (Draft, PipelineRead) => Ok(Provisioning),
        (Provisioning, PipelineReports(Active)) => Ok(Active),
        (Active, Failed) => Ok(Error),
        (Error, Delivered { another_is_failed: false }) => Ok(Active),
        (Active | Error, EmployeeSets(Paused)) => Ok(Paused),
        (Paused, EmployeeSets(Active)) => Ok(Active),
        (Provisioning | Active | Error | Paused, EmployeeSets(Retired)) => Ok(Retired),

        (Active | Error | Paused, PipelineReports(Active))
        | (_, PipelineRead | Failed | Delivered { .. }) => Ok(from),

        (Retired, EmployeeSets(to) | PipelineReports(to)) => refuse(to, "that is final; create a new one"),
        (Draft, EmployeeSets(Retired)) => refuse(Retired, "it has never been deployed, so delete it"),
        (Draft, PipelineReports(Active)) => refuse(Active, "read the desired state and apply it first"),
        (_, PipelineReports(to)) => refuse(to, "a pipeline can only report `active`"),
        (Draft | Provisioning, EmployeeSets(to)) => refuse(to, "its pipeline has to deploy it first"),
        (_, EmployeeSets(to)) if to == from => refuse(to, "it is so already"),
        (Error, EmployeeSets(Active)) => refuse(Active, "the next run that delivers every object does that"),
        (_, EmployeeSets(to)) => refuse(to, "an employee can only pause, resume and retire"),
    }
}
