//! A data handler's settings, and how settings are read and checked. No I/O.

mod delivery;
mod desired_state;
mod document;
mod invalid;
mod lifecycle;
pub mod rules;
mod schedule;
mod spelling;
mod typed;
mod wire;

pub use delivery::*;
pub use desired_state::{DEFAULT_OBJECTS, DesiredState, JOURNAL_DAYS, Sap, Secrets};
pub use document::{parse_document, parse_json};
pub use invalid::{FieldError, Invalid};
pub use lifecycle::{Refusal, Status, Trigger, next_status};
pub use rules::{check_http_url, check_id, check_secret_name, check_time_zone};
pub use schedule::Schedule;
pub use spelling::{nearest, suggestion};
pub use typed::{from_newer_value, from_value};
