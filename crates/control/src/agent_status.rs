use duebridge_control_api::Heartbeat;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An agent's last heartbeat.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AgentStatus {
    /// It is renewed every half minute, and whenever the heartbeat changes.
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
    /// The data handler has had no valid token since then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locked_out: bool,
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
}

impl AgentStatus {
    /// How long the agent may say nothing before it is missed.
    pub(crate) fn patience(&self) -> SignedDuration {
        SignedDuration::from_secs(3 * i64::from(self.heartbeat.poll_seconds))
            .max(SignedDuration::from_mins(5))
    }

    pub(crate) fn is_silent(&self, now: Timestamp) -> bool {
        self.locked_out || now.duration_since(self.seen_at) >= self.patience()
    }
}
