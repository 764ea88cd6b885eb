//! Starts and stops a hub.

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_engine::{Moved, PublicationHandler, SystemThreads};
use duebridge_http_server::Server;
use duebridge_secrets::{LoaderSecret, LocalSecrets, TokenSecret};

use crate::api;
use crate::config::{Config, TargetConfig};
use crate::connector::Connect;
use crate::error::StartError;
use crate::grouping::GroupingHandler;
use crate::identity;
use crate::names::check_known;
use crate::pool::{Handlers, HubDependencies, Pools};
use crate::report::Reporter;
use crate::schedule::Schedule;
use crate::signal::Signal;

/// A running hub. Dropping it stops it, once the requests under way are answered.
pub struct Hub {
    closing: Closing,
    // The server stops first, so that its last requests still have their leases renewed.
    server: Server,
    _schedule: Schedule,
}

/// Ends the publications under way when it is dropped.
struct Closing(Arc<Signal>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What `duebridge hub` takes as flags, and the handlers that it cannot take.
#[must_use]
pub struct HubBuilder {
    config: PathBuf,
    data: PathBuf,
    secrets: Option<PathBuf>,
    database: Option<String>,
    moved: Option<Moved>,
    handlers: Handlers,
}

impl Hub {
    /// `config` is the settings file, and `data` the folder for the state.
    pub fn builder(config: impl Into<PathBuf>, data: impl Into<PathBuf>) -> HubBuilder {
        HubBuilder {
            config: config.into(),
            data: data.into(),
            secrets: None,
            database: None,
            moved: None,
            handlers: Handlers::default(),
        }
    }

    /// `http://` and the address that it listens on.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Serves until SIGTERM or Ctrl-C, then stops.
    pub fn run_until_signal(self) -> std::io::Result<()> {
        self.announce_and_run(|| ())
    }

    /// Like [`Self::run_until_signal`]. From `announce` on, a signal is sure to stop it cleanly.
    pub fn announce_and_run(self, announce: impl FnOnce()) -> std::io::Result<()> {
        let outcome = self.server.await_signal(announce);
        drop(self.closing);
        outcome
    }
}

impl HubBuilder {
    /// The folder with a file for each secret. Without one, secrets come from the environment.
    pub fn secrets(self, folder: impl Into<PathBuf>) -> Self {
        Self { secrets: Some(folder.into()), ..self }
    }

    /// Keeps the state in PostgreSQL, which several hubs can share.
    pub fn database(self, url: impl Into<String>) -> Self {
        Self { database: Some(url.into()), ..self }
    }

    /// Says what it means if a target's `url` is another than at the last start. Without this, the hub refuses to start.
    pub fn moved(self, moved: Moved) -> Self {
        Self { moved: Some(moved), ..self }
    }

    /// Has each raw item of a pool go through `handler`.
    pub fn grouping_handler(mut self, pool: &str, handler: impl GroupingHandler + 'static) -> Self {
        self.handlers.grouping.insert(pool.to_owned(), Arc::new(handler));
        self
    }

    /// Has each row for a target go through `handler`.
    pub fn publication_handler(mut self, target: &str, handler: impl PublicationHandler + 'static) -> Self {
        self.handlers.publication.insert(target.to_owned(), Arc::new(handler));
        self
    }

    /// Returns once the hub listens on `address`, such as `127.0.0.1:8090`.
    pub fn start(self, address: &str) -> Result<Hub, StartError> {
        let (config, model) = Config::read(&self.config)?;
        let secrets = LocalSecrets::new(self.secrets.as_deref());
        let token = TokenSecret::load(&secrets, &config.api_secret).map_err(StartError::configuration)?;
        let signal = Arc::<Signal>::default();
        let reporter = |to| Reporter::new(to, LocalSecrets::new(self.secrets.as_deref()), signal.clone());
        let reporter =
            config.control_plane.clone().map(reporter).transpose().map_err(StartError::configuration)?;
        let connect = connect(secrets, &config, signal.clone());
        for target in config.pools.values().flat_map(|pool| &pool.targets) {
            connect(&config.targets[target]).map_err(StartError::configuration)?;
        }
        let Handlers { grouping, publication } = &self.handlers;
        let pools = grouping.keys().map(|name| check_known("pool", name, config.pools.keys()));
        let targets = publication.keys().map(|name| check_known("target", name, config.targets.keys()));
        pools.chain(targets).collect::<Result<(), _>>().map_err(StartError::configuration)?;

        let storage = identity::open_storage(&config, &self.data, self.database.as_deref())?;
        let mark_as_ours =
            identity::check(&config, &*storage.store, self.database.is_some(), self.moved.is_some())?;
        std::fs::create_dir_all(&self.data).map_err(|error| {
            StartError::failed(format!("cannot create {}: {error}; check `--data`", self.data.display()))
        })?;
        let dependencies = HubDependencies {
            store: storage.store.clone(),
            outbox: storage.outbox,
            clock: signal.clone(),
            threads: Arc::new(SystemThreads),
            connect,
            signal,
            handlers: self.handlers,
            sqlite: self.database.is_none().then(|| self.data.clone()),
            spool: self.data,
        };
        let pools = Arc::new(Pools::open(&config, &model, &dependencies)?);
        pools.follow_addresses(self.moved)?;
        mark_as_ours()?;
        let server =
            Server::start(address, api::router(pools.clone(), &token)).map_err(StartError::failed)?;
        Ok(Hub {
            closing: Closing(pools.signal.clone()),
            server,
            _schedule: Schedule::start(&pools, reporter).map_err(StartError::failed)?,
        })
    }
}

/// Connects to real targets, and reads the secret each time.
fn connect(secrets: LocalSecrets, config: &Config, signal: Arc<Signal>) -> Connect {
    let retry = config.retry;
    Arc::new(move |target: &TargetConfig| {
        let connection = LoaderSecret::load(&secrets, &target.secret).and_then(|secret| {
            duebridge_targets::delivery(
                &target.delivery(),
                &target.retry.unwrap_or(retry),
                secret,
                signal.clone(),
            )
        });
        connection.map_err(|error| error.to_string())
    })
}
