//! What a collector and the control plane say to each other, and the client that says it.

mod check_in;
mod client;
mod manifest;
mod mapping;

pub use check_in::{CheckIn, CheckInReply, LastCheckIn};
pub use client::{ControlClient, ControlError};
pub use manifest::{
    Dunning, Manifest, Overstated, Reason, ReasonKind, Reconciliation, RunStatus, Share, Verdict,
};
pub use mapping::Mapping;
