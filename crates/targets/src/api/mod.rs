//! Delivery to the Loader's HTTP API.

mod failure;
mod format;
mod job;
mod json;
mod logon;
mod reply;
mod target;

pub use format::ApiFormat;
pub use target::ApiTarget;
