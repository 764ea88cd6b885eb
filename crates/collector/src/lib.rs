//! One run: what has changed at the sources, through the engine's pipeline to the Loader.
//!
//! A run follows a plan of tasks, each made of bounded chunks whose position is stored with their effects.
//! [`step`] works through chunks until its time is up or it comes to a stage that its [`Host`] does not do. [`run`]
//! does a whole run on a host that does them all.

mod adoption;
mod begin;
mod bookkeeping;
mod conclude;
mod custody;
mod error;
mod format_1;
mod history;
mod host;
mod interruption;
mod late_parents;
mod logon;
mod manifest;
mod mapping;
mod moved;
pub mod operator;
mod plan;
mod reader;
mod reconciliation;
mod report;
mod request;
mod runner;
mod sap_pace;
mod sap_words;
mod source_state;
mod sources;
mod state;
mod step;
mod sync_status;
mod table;
mod text;
mod workspace;

pub use error::RunError;
pub use history::{has_delivered, manifests};
pub use host::Host;
pub use logon::{has_refused_logons, last_run_was_refused};
pub use request::{Flags, Moved, Next, RunRequest};
pub use step::{Ending, RunReport, fail, run, step};
pub use table::run_table;
