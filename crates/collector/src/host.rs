//! What a run is given from outside.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_config::DesiredState;
use duebridge_control_api::ControlClient;
use duebridge_control_api::Manifest;
use duebridge_engine::store::{Archive, Lease, Store};
use duebridge_engine::target::{Format, Target};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::{SapSecret, SecretSource, TokenSecret};
use duebridge_source_odata::Client;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::RunError;
use crate::error::Halt;

/// The kinds of step, by the one power that each needs.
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

type Progress = dyn Fn(&Manifest) + Send + Sync;

#[derive(Clone)]
pub struct Host {
    pub config: DesiredState,
    /// The text of the file that `config.variant` names, if it names one.
    pub variant_file: Option<String>,
    pub store: Arc<dyn Store>,
    pub raw: Arc<dyn Archive>,
    pub outbox: Arc<dyn Archive>,
    pub clock: Arc<dyn Clock>,
    pub format: Arc<dyn Format>,
    pub sap: Option<Arc<Client>>,
    pub loader: Option<Arc<dyn Target>>,
    pub control: Option<Arc<ControlClient>>,
    /// The one kind of step that this host does; `None` for all. Such a host leaves it to the archive to
    /// expire raw pages.
    pub only: Option<Next>,
    /// How long the lease outlives its last renewal, on a store that is shared between machines.
    pub lease_ttl: Duration,
    /// Whether other threads read ahead, send and keep the lease while this one works.
    pub overlap: bool,
    /// How many rows are composed and planned at a time. Each slice costs two reads of the store, so a host whose
    /// store is far away takes more.
    pub slice: usize,
    /// Ends the run after the current unit.
    pub stop: Arc<AtomicBool>,
    /// Told the current object's counts after each unit.
    pub progress: Option<Arc<Progress>>,
}

impl Host {
    /// A host for whole runs, as yet without SAP, the Loader and the control plane.
    pub fn new(
        config: DesiredState,
        store: Arc<dyn Store>,
        raw: Arc<dyn Archive>,
        outbox: Arc<dyn Archive>,
        format: Arc<dyn Format>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            config,
            variant_file: None,
            store,
            raw,
            outbox,
            clock,
            format,
            sap: None,
            loader: None,
            control: None,
            only: None,
            lease_ttl: Duration::from_secs(60),
            overlap: true,
            slice: 64,
            stop: Arc::default(),
            progress: None,
        }
    }

    /// Resolves SAP's secret. Nothing is sent yet.
    pub fn connect_sap(&mut self, secrets: &dyn SecretSource) -> Result<(), RunError> {
        let secret = SapSecret::load(secrets, &self.config.secrets.sap)?;
        let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::DATA));
        let client = Client::new(&self.config.sap, &self.config.retry, secret, transport, self.clock.clone());
        self.sap = Some(Arc::new(client.map_err(config)?));
        Ok(())
    }

    /// Resolves the control plane's secret, if the handler has a control plane.
    pub fn connect_control(&mut self, secrets: &dyn SecretSource) -> Result<(), RunError> {
        let (Some(url), Some(name)) = (&self.config.control_plane_url, &self.config.secrets.control_plane)
        else {
            return Ok(());
        };
        let secret = TokenSecret::load(secrets, name)?;
        let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::CONTROL));
        self.control =
            Some(Arc::new(ControlClient::new(url, secret, transport, self.clock.clone()).map_err(config)?));
        Ok(())
    }

    pub(crate) fn can(&self, step: Next) -> bool {
        self.only.is_none_or(|only| only == step)
    }

    pub(crate) fn require(&self, step: Next) -> Result<(), Halt> {
        if self.can(step) { Ok(()) } else { Err(Halt::Needs(step)) }
    }

    /// The day in SAP's time zone.
    pub(crate) fn day(&self, time: Timestamp) -> Date {
        time.to_zoned_datetime(self.config.sap.zone()).date()
    }

    pub(crate) fn start_of(&self, day: Date) -> Timestamp {
        day.to_zoned_datetime(self.config.sap.zone()).map_or(Timestamp::UNIX_EPOCH, |start| start.timestamp())
    }
}

fn config(error: impl std::fmt::Display) -> RunError {
    RunError::Config(error.to_string())
}
