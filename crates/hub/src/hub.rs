//! Starts and stops a hub.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use duebridge_engine::store::Store;
use duebridge_engine::{Engine, PublicationHandler, Route};
use duebridge_http_server::Server;
use duebridge_model::Model;
use duebridge_secrets::{LoaderSecret, LocalSecrets, SecretSource, TokenSecret};
use jiff::tz::TimeZone;

use crate::config::Config;
use crate::leases::Leases;
use crate::names::check_known;
use crate::outlet::{Connector, Outlet};
use crate::pool::{Pool, Shared};
use crate::schedule::Schedule;
use crate::{GroupingHandler, StartError, api};

/// The version of every record under `hub/`.
const FORMAT: u32 = 1;

/// A running hub. Dropping it stops it, once the requests under way are answered.
pub struct Hub {
    // The server stops first, so that its last requests still have their leases renewed.
    server: Server,
    _schedule: Schedule,
}

/// What `duebridge hub` takes as flags, and the handlers that it cannot take.
#[must_use]
pub struct HubBuilder {
    config: PathBuf,
    data: PathBuf,
    secrets: Option<PathBuf>,
    database: Option<String>,
    grouping: BTreeMap<String, Arc<dyn GroupingHandler>>,
    publication: BTreeMap<String, Arc<dyn PublicationHandler>>,
}

impl Hub {
    /// `config` is the settings file, and `data` the folder for the state.
    pub fn builder(config: impl Into<PathBuf>, data: impl Into<PathBuf>) -> HubBuilder {
        let (secrets, database, grouping, publication) = Default::default();
        HubBuilder { config: config.into(), data: data.into(), secrets, database, grouping, publication }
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
        self.server.announce_and_run(announce)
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

    /// Has each raw item of a pool go through `handler`.
    pub fn grouping_handler(mut self, pool: &str, handler: impl GroupingHandler + 'static) -> Self {
        self.grouping.insert(pool.to_owned(), Arc::new(handler));
        self
    }

    /// Has each row for a target go through `handler`.
    pub fn publication_handler(mut self, target: &str, handler: impl PublicationHandler + 'static) -> Self {
        self.publication.insert(target.to_owned(), Arc::new(handler));
        self
    }

    /// Returns once the hub listens on `address`, such as `127.0.0.1:8090`.
    pub fn start(self, address: &str) -> Result<Hub, StartError> {
        let (config, model) = Config::read(&self.config)?;
        let secrets: Arc<dyn SecretSource> = Arc::new(LocalSecrets::new(self.secrets.as_deref()));
        let token = TokenSecret::load(&*secrets, &config.api_secret).map_err(StartError::configuration)?;
        for target in config.pools.values().flat_map(|pool| &pool.targets) {
            LoaderSecret::load(&*secrets, &config.targets[target].secret)
                .map_err(StartError::configuration)?;
        }
        let pools = self.grouping.keys().map(|name| check_known("pool", name, config.pools.keys()));
        let targets = self.publication.keys().map(|name| check_known("target", name, config.targets.keys()));
        pools.chain(targets).collect::<Result<(), _>>().map_err(StartError::configuration)?;

        let storage = duebridge_storage::open(&self.data, self.database.as_deref(), "hub")
            .map_err(StartError::failed)?;
        let engine = open_engine(storage.store.clone(), &config, &model).map_err(StartError::failed)?;
        std::fs::create_dir_all(&self.data).map_err(|error| {
            StartError::failed(format!("cannot create {}: {error}; check `--data`", self.data.display()))
        })?;
        let (signal, metrics, leases) = (Arc::default(), Default::default(), Leases::new(storage.store));
        let spool = self.data.clone();
        let shared = Arc::new(Shared { config, outbox: storage.outbox, leases, signal, metrics, spool });
        let pools = shared.config.pools.keys().map(|name| self.pool(name, &shared, &engine, &secrets));
        let pools = pools.collect::<Result<Vec<_>, _>>()?;

        let router = api::router(shared.clone(), pools.clone(), &token);
        let server = Server::start(address, router).map_err(StartError::failed)?;
        Ok(Hub { server, _schedule: Schedule::start(&shared, &pools).map_err(StartError::failed)? })
    }

    fn pool(
        &self,
        name: &str,
        shared: &Arc<Shared>,
        engine: &Engine,
        secrets: &Arc<dyn SecretSource>,
    ) -> Result<Arc<Pool>, StartError> {
        let (config, canonical) = (shared.config.pools[name].clone(), engine.pool(name));
        let outlet = |name: &String| {
            let target = &shared.config.targets[name];
            let connector = Connector {
                delivery: target.delivery(),
                retry: target.retry.unwrap_or(shared.config.retry),
                secrets: secrets.clone(),
                secret: target.secret.clone(),
                signal: shared.signal.clone(),
                connection: Default::default(),
            };
            connector.connect().map_err(StartError::configuration)?;
            Ok(Outlet {
                name: name.clone(),
                rows: target.rows(engine.model()),
                ledgers: canonical.ledgers(name),
                intermediate_states: target.intermediate_states,
                handler: self.publication.get(name).cloned(),
                connector,
            })
        };
        Ok(Arc::new(Pool {
            name: name.to_owned(),
            zone: TimeZone::get(&config.time_zone).map_err(StartError::configuration)?,
            outlets: config.targets.iter().map(outlet).collect::<Result<_, StartError>>()?,
            grouping: self.grouping.get(name).cloned(),
            shared: shared.clone(),
            catching_up: false.into(),
            canonical,
            config,
        }))
    }
}

fn open_engine(
    store: Arc<dyn Store>,
    config: &Config,
    model: &Model,
) -> Result<Engine, duebridge_engine::Error> {
    match store.get("hub", "format")? {
        Some(found) => {
            duebridge_engine::Error::check_format("the hub's state", serde_json::from_slice(&found)?, FORMAT)?
        }
        None => drop(store.swap("hub", "format", None, Some(FORMAT.to_string().as_bytes()))?),
    }
    let routes = config.pools.iter().flat_map(|(pool, settings)| {
        settings.targets.iter().map(|target| Route {
            pool: pool.clone(),
            target: target.clone(),
            rows: config.targets[target].rows(model),
        })
    });
    Engine::open(store, model, routes.collect())
}
