//! What a collector and the control plane say to each other, and the client that says it.

mod bounds;
mod check_in;
mod client;
mod heartbeat;
mod hub_report;
mod manifest;
mod mapping;
mod releases;
mod request;
mod request_result;
mod withheld;

pub use check_in::{CheckIn, CheckInReply, LastCheckIn};
pub use client::{ControlClient, ControlError};
pub use heartbeat::{Assignment, Heartbeat, HeartbeatReply};
pub use hub_report::{HubReport, PoolReport, TargetReport};
pub use manifest::{
    Dunning, Manifest, Overstated, Reason, ReasonKind, Reconciliation, RunStatus, Share, Verdict,
};
pub use mapping::Mapping;
pub use releases::{RELEASE, settings_after_first_release};
pub use request::{MoveKind, Order, RequestKind, RequestStatus};
pub use request_result::{CheckLine, ObjectCounts, OpenAmounts, RequestEnd, RequestResult};
