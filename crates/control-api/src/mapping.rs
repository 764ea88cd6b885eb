use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use duebridge_config::Status;

/// What a collector needs from the control plane before each run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mapping {
    /// The variant's name.
    pub variant: String,
    pub version: u32,
    /// The text of the model file, with `extends` resolved.
    pub model: String,
    /// The data handler's.
    pub status: Status,
}
