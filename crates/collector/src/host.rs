//! What a run is given from outside.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_config::DesiredState;
use duebridge_control_api::ControlClient;
use duebridge_control_api::Manifest;
use duebridge_engine::source::Source;
use duebridge_engine::store::{Archive, Store};
use duebridge_engine::target::{Format, Target};
use duebridge_engine::{SystemThreads, Threads};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::{SapSecret, SecretSource, TokenSecret};
use duebridge_source_odata::{Client, Selection};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use crate::error::Interrupt;
use crate::{Next, RunError};

type Progress = dyn Fn(&Manifest) + Send + Sync;

#[derive(Clone)]
pub struct Host {
    pub config: DesiredState,
    /// The text of the file that `config.variant` names, if it names one.
    pub variant_file: Option<String>,
    pub store: Arc<dyn Store>,
    pub raw: Arc<dyn Archive>,
    pub outbox: Arc<dyn Archive>,
    /// The data folder, if there is one. It remembers the state, and may outlive it.
    pub folder: Option<Arc<dyn Archive>>,
    pub clock: Arc<dyn Clock>,
    pub format: Arc<dyn Format>,
    pub sap: Option<Arc<Client>>,
    /// Sources besides SAP's OData services. The first that serves a raw type reads it.
    pub sources: Vec<Arc<dyn Source>>,
    pub loader: Option<Arc<dyn Target>>,
    pub control: Option<Arc<ControlClient>>,
    /// The one stage that this host does; `None` for all. Such a host leaves it to the archive to
    /// expire raw pages.
    pub only: Option<Next>,
    /// How long the lease outlives its last renewal, on a store that is shared between machines.
    pub lease_ttl: Duration,
    /// The threads that read ahead and send while this one works.
    pub overlap: Option<Arc<dyn Threads>>,
    /// Whether a thread keeps the lease through a wait of any length.
    pub heartbeat: bool,
    /// How many rows are composed and compared at a time. Each slice costs two reads of the store, so a host whose
    /// store is far away takes more.
    pub slice: usize,
    /// Ends the run after the current chunk.
    pub stop: Arc<AtomicBool>,
    /// Told the current object's counts after each chunk.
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
            folder: None,
            store,
            raw,
            outbox,
            clock,
            format,
            sap: None,
            sources: Vec::new(),
            loader: None,
            control: None,
            only: None,
            lease_ttl: Duration::from_secs(60),
            overlap: Some(Arc::new(SystemThreads)),
            heartbeat: true,
            slice: 64,
            stop: Arc::default(),
            progress: None,
        }
    }

    /// Resolves SAP's secret. Nothing is sent yet.
    pub fn connect_sap(&mut self, secrets: &dyn SecretSource) -> Result<(), RunError> {
        let secret = SapSecret::load(secrets, &self.config.secrets.sap)?;
        let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::DATA).within(self.clock.clone()));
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

    pub(crate) fn selection(&self) -> Selection {
        Selection { sap: self.config.sap.clone(), company_codes: self.config.company_codes.clone() }
    }

    pub(crate) fn can(&self, step: Next) -> bool {
        self.only.is_none_or(|only| only == step)
    }

    pub(crate) fn require(&self, step: Next) -> Result<(), Interrupt> {
        if self.can(step) { Ok(()) } else { Err(Interrupt::Needs(step)) }
    }

    /// The day in SAP's time zone.
    pub(crate) fn day(&self, time: Timestamp) -> Date {
        time.to_zoned_datetime(self.config.sap.zone()).date()
    }

    /// The day to which a reconciliation at this time belongs. It begins at `reconcile_hour`.
    pub(crate) fn reconciliation_day(&self, time: Timestamp) -> Date {
        let local = time.to_zoned_datetime(self.config.sap.zone());
        let is_early = local.hour().unsigned_abs() < self.config.reconcile_hour.unwrap_or(0);
        local.date().saturating_sub(i64::from(is_early).days())
    }

    pub(crate) fn start_of(&self, day: Date) -> Timestamp {
        day.to_zoned_datetime(self.config.sap.zone()).map_or(Timestamp::UNIX_EPOCH, |start| start.timestamp())
    }
}

fn config(error: impl std::fmt::Display) -> RunError {
    RunError::Config(error.to_string())
}
