//! How a collector learns that another state than its own has run for its data handler.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a state says of itself when a run or an operator's command begins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckIn {
    /// The runs that this state knows to have been its own, with the current one last.
    #[schema(min_items = 1)]
    pub run_ids: Vec<String>,
    /// The numbers of the erased debtors.
    pub erased: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckInReply {
    /// Null if the check-in was stored. Otherwise the last one was of a run that this state does not know. The
    /// collector then takes over its erased debtors, and checks in again with that run among its own.
    pub other: Option<LastCheckIn>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LastCheckIn {
    pub run_id: String,
    pub erased: Vec<String>,
}

impl CheckIn {
    /// Takes the place of the last one, if it follows that.
    pub fn follow(mut self, last: &mut Option<LastCheckIn>) -> CheckInReply {
        let other = last.clone().filter(|last| !self.run_ids.contains(&last.run_id));
        if let Some(run_id) = self.run_ids.pop().filter(|_| other.is_none()) {
            *last = Some(LastCheckIn { run_id, erased: self.erased });
        }
        CheckInReply { other }
    }
}
