//! What a collector and the control plane say to each other, and the client that says it.

mod client;
mod manifest;
mod mapping;

pub use client::{ControlClient, ControlError};
pub use manifest::{Dunning, Manifest, Reason, ReasonKind, Reconciliation, RunStatus, Share};
pub use mapping::Mapping;
