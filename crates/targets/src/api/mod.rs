//! Delivery to the Loader's HTTP API.

mod format;
mod reply;
mod target;

pub use format::ApiFormat;
pub use target::ApiTarget;
