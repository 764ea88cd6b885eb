use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that needs a look. It stays until its cause is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub code: FindingCode,
    pub severity: Severity,
    /// Null if it is about the data handler as a whole.
    pub object: Option<String>,
    /// The run that shows it.
    pub run_id: Option<String>,
    pub message: String,
    pub next_step: String,
    /// When it appeared.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The Loader is out of date or wrong.
    Error,
    /// Some rows may be missing.
    Warning,
    /// Nothing to repair.
    Info,
}

/// In the order in which findings are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingCode {
    HubSilent,
    TargetDown,
    AgentSilent,
    AgentTrouble,
    RunFailed,
    RunStuck,
    RunOverdue,
    OverstatedAtLoader,
    NoDunningRules,
    WrongVariantVersion,
    ErasureIncomplete,
    RefreshIncomplete,
    ReconciliationDifference,
    ClockAhead,
    CountsDoNotAddUp,
    MassRemovalHeld,
    PausedTooLong,
    ObjectNotReached,
    NothingReceived,
    CompanyCodeEmpty,
    HubBehind,
    ItemsSetAside,
    LoaderRejections,
    LocalRejections,
    HeldTooLong,
    StateReplaced,
    ReconciliationStale,
    SettingsIgnored,
    FieldsIgnored,
    RowsHeld,
    CatchUpWindow,
}

impl FindingCode {
    pub const ALL: [Self; 31] = [
        Self::HubSilent,
        Self::TargetDown,
        Self::AgentSilent,
        Self::AgentTrouble,
        Self::RunFailed,
        Self::RunStuck,
        Self::RunOverdue,
        Self::OverstatedAtLoader,
        Self::NoDunningRules,
        Self::WrongVariantVersion,
        Self::ErasureIncomplete,
        Self::RefreshIncomplete,
        Self::ReconciliationDifference,
        Self::ClockAhead,
        Self::CountsDoNotAddUp,
        Self::MassRemovalHeld,
        Self::PausedTooLong,
        Self::ObjectNotReached,
        Self::NothingReceived,
        Self::CompanyCodeEmpty,
        Self::HubBehind,
        Self::ItemsSetAside,
        Self::LoaderRejections,
        Self::LocalRejections,
        Self::HeldTooLong,
        Self::StateReplaced,
        Self::ReconciliationStale,
        Self::SettingsIgnored,
        Self::FieldsIgnored,
        Self::RowsHeld,
        Self::CatchUpWindow,
    ];

    /// As on the wire, such as `run_failed`.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub(super) fn severity(self) -> Severity {
        match self {
            Self::CatchUpWindow | Self::RowsHeld => Severity::Info,
            Self::HubSilent | Self::TargetDown => Severity::Error,
            Self::HubBehind | Self::ItemsSetAside => Severity::Warning,
            Self::AgentSilent | Self::AgentTrouble => Severity::Error,
            Self::SettingsIgnored | Self::FieldsIgnored => Severity::Warning,
            Self::RunFailed
            | Self::RunStuck
            | Self::RunOverdue
            | Self::OverstatedAtLoader
            | Self::NoDunningRules
            | Self::WrongVariantVersion
            | Self::ErasureIncomplete
            | Self::RefreshIncomplete
            | Self::ReconciliationDifference
            | Self::ClockAhead
            | Self::CountsDoNotAddUp
            | Self::MassRemovalHeld => Severity::Error,
            Self::ObjectNotReached
            | Self::PausedTooLong
            | Self::NothingReceived
            | Self::CompanyCodeEmpty
            | Self::LoaderRejections
            | Self::LocalRejections
            | Self::HeldTooLong
            | Self::StateReplaced
            | Self::ReconciliationStale => Severity::Warning,
        }
    }

    pub(super) fn next_step(self) -> &'static str {
        match self {
            Self::HubSilent => {
                "See whether its token is still valid, and whether it runs and can reach this server."
            }
            Self::TargetDown => "Remove the cause. Nothing is lost: the next publication goes on from here.",
            Self::HubBehind => "Look at the hub's log, and at the space in its data folder.",
            Self::ItemsSetAside => {
                "Read why at the hub's route `set-aside`. Correct the model and replay, or send them again and post to `dismissals`."
            }
            Self::RowsHeld => {
                "See at the hub with `items/{type}?status=held` what they wait for, and send that."
            }
            Self::AgentSilent => {
                "See whether its tokens are still valid. If so, ask the customer whether it runs and can reach this server."
            }
            Self::AgentTrouble => {
                "Remove the cause. If it is a token, issue a new one and have the customer put it in place."
            }
            Self::SettingsIgnored => "Have the customer upgrade the agent, or take these settings out.",
            Self::FieldsIgnored => {
                "Upgrade the control plane. Until then it may miss a fault that these fields tell of."
            }
            Self::RunFailed => "Remove the cause. The next run reads again whatever this one has missed.",
            Self::RunStuck => {
                "If the agent is ready, run now, which takes over its work. If not, have the customer restart the collector."
            }
            Self::RunOverdue => {
                "Check that the agent or the AWS schedule is running and can reach the control plane."
            }
            Self::ReconciliationDifference => {
                "Hold back dunning for these items, and reconcile again. If the difference stays, check the variant's amounts."
            }
            Self::OverstatedAtLoader => {
                "Stop dunning these rows at the platform now. If the run has failed, remove that cause. If not, it shows the Loader's codes."
            }
            Self::NoDunningRules => {
                "Hold back dunning. Roll out the new `s4-fica` under Variants, and then each variant that extends it."
            }
            Self::WrongVariantVersion => {
                "Do a check, which says what keeps the collector from fetching the mapping. Remove the cause, and run."
            }
            Self::ErasureIncomplete => "Remove the cause, and erase them again under Requests.",
            Self::RefreshIncomplete => {
                "Hold back dunning for them. The request's result says why. Remove the cause, and refresh again or reconcile."
            }
            Self::CompanyCodeEmpty => {
                "Correct `company_codes`, or the SAP user's authorization. A check tries each code."
            }
            Self::ClockAhead => {
                "Hold back dunning, since locks and deferrals were judged by that date. Set the collector's clock, and run."
            }
            Self::StateReplaced => {
                "If nobody has restored it, find the second collector and stop it. Look for rows that only the other one sent."
            }
            Self::CountsDoNotAddUp => {
                "This is a fault in the collector. Keep the run's archive and report it."
            }
            Self::MassRemovalHeld => {
                "Check that the rows are really gone from SAP, or meant to go by a new variant. If so, allow the removal, or have the customer run once with `--allow-mass-removal`."
            }
            Self::PausedTooLong => "Resume the handler, or stop dunning for this customer at the platform.",
            Self::ObjectNotReached => {
                "Find out why the run ended early. The next run covers what it left out."
            }
            Self::NothingReceived => {
                "Check the variant's delta filter and the SAP user's authorization. If it was a day off, add it to `holidays`."
            }
            Self::LoaderRejections => {
                "The run shows the Loader's codes, each with a few keys. Have the data corrected in SAP, and reconcile."
            }
            Self::LocalRejections => {
                "The run shows why, with a few keys. Have the data corrected in SAP, or adapt the variant."
            }
            Self::HeldTooLong => {
                "The run shows which parent or field they wait for. Have it looked for in SAP."
            }
            Self::ReconciliationStale => {
                "Check that runs get through this object, and that the schedule fires often enough."
            }
            Self::CatchUpWindow => {
                "Nothing is lost. If you know of no failure or pause, find out why a run was left out."
            }
        }
    }
}

impl Finding {
    /// The same cause, whatever its numbers are now.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.code == other.code && self.object == other.object
    }
}
