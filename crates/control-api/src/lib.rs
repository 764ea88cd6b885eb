//! What a collector and the control plane say to each other, and the client that says it.

mod client;
mod manifest;
mod mapping;

pub use client::{ControlClient, ControlError};
pub use manifest::{Manifest, Reason, ReasonKind, Reconciliation, RunStatus};
pub use mapping::Mapping;
