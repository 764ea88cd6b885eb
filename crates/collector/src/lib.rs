//! One run: SAP's deltas through the engine to the Loader.
//!
//! A run is an itinerary of tasks, each made of bounded units whose position is stored with their effects.
//! [`step`] works through units until its time is up or it needs a power that its [`Host`] lacks. [`run`] does
//! a whole run on a host that has them all.

mod advance;
mod begin;
mod error;
mod history;
mod host;
mod itinerary;
mod manifest;
mod mapping;
mod moved;
pub mod operator;
mod read;
mod report;
mod session;
mod state;
mod step;
mod table;
mod text;

pub use error::RunError;
pub use history::manifests;
pub use host::{Flags, Host, Moved, Next, RunRequest};
pub use step::{Ending, RunReport, fail, run, step};
pub use table::run_table;
