//! What a run is asked to do, and the stages that it goes through.

use std::collections::BTreeMap;

use duebridge_engine::store::Lease;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// The stages of a run. A host may do just one, and then needs no secret but that stage's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// Reads SAP into the archive.
    Collect,
    /// Composes archived pages and fills the outbox. It needs no secret.
    Transform,
    /// Sends the outbox.
    Deliver,
    /// Begins and ends the run, and talks to the control plane.
    Report,
    Done,
}

/// What a change of SAP's or the Loader's address means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Moved {
    /// The same system under a new address
    Keep,
    /// Another system: read and send everything
    Resend,
}

impl From<Moved> for duebridge_engine::Moved {
    fn from(moved: Moved) -> Self {
        match moved {
            Moved::Keep => Self::Keep,
            Moved::Resend => Self::Resend,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    /// Read from this day (YYYY-MM-DD) if it is before the watermark, which never moves back
    #[arg(long, value_name = "DATE")]
    pub since: Option<Date>,
    /// Say what a changed address of SAP or the Loader means
    #[arg(long, value_enum)]
    pub moved: Option<Moved>,
    /// Do a deep reconciliation, due or not
    #[arg(long)]
    pub reconcile: bool,
    /// Send deletes that are held as a mass removal, after asking SAP once more
    #[arg(long)]
    pub allow_mass_removal: bool,
    /// The bounds of that consent, if it came as a control plane's request.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_removed: Option<BTreeMap<String, u64>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRequest {
    /// Up to 100 of `[A-Za-z0-9_-]`, and never used before.
    pub id: String,
    #[serde(default)]
    pub flags: Flags,
}

impl RunRequest {
    /// With an id that sorts by time.
    pub fn new(now: Timestamp, flags: Flags) -> Self {
        Self { id: format!("{}-{:08x}", now.strftime("%Y%m%dT%H%M%SZ"), fastrand::u32(..)), flags }
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease { name: "run".to_owned(), holder: self.id.clone() }
    }
}
