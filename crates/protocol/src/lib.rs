//! What the roles exchange: desired state, manifests and the lifecycle. No I/O.

mod delivery;
mod desired_state;
mod document;
mod invalid;
mod lifecycle;
mod manifest;
mod rules;
mod schedule;
mod typed;

pub use delivery::{ApiNames, ApiSettings, CsvSettings, Delivery, DeliveryMethod, Retry, is_formula};
pub use desired_state::{DEFAULT_OBJECTS, DesiredState, Sap, Secrets};
pub use document::{MAX_DOCUMENT_BYTES, decode_text, parse_document, parse_json};
pub use invalid::{FieldError, Invalid, nearest};
pub use lifecycle::{Mapping, Refusal, Status, Trigger, next_status};
pub use manifest::{Manifest, Reason, ReasonKind, Reconciliation, RunStatus};
pub use rules::{check_http_url, check_id, check_secret_name};
pub use schedule::Schedule;
pub use typed::from_value;
