//! Every rule of the control plane, as blocking calls that know nothing of HTTP.

mod events;
mod handlers;
mod lifecycle;
mod locked;
mod manifests;
mod runs;
mod sessions;
mod tokens;
mod variants;

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_clock::{Clock, SystemClock};
use duebridge_config::{Invalid, check_http_url};
pub(crate) use events::{Change, Event};
pub use handlers::Handler;
use jiff::Timestamp;
pub use manifests::Receipt;
use prometheus_client::metrics::counter::Counter;
use ring::rand::{SecureRandom, SystemRandom};
pub use runs::{Run, RunFilter};
pub(crate) use sessions::Session;
pub use tokens::{IssuedToken, NewToken, Token};
pub use variants::{Variant, VariantUser, VariantVersion};

use crate::Webhook;
use crate::db::{Database, SQLITE_FILE};
use crate::error::{Error, Result};

pub struct Settings {
    /// The folder of the SQLite file. Unused with `database`.
    pub data: PathBuf,
    /// A `postgres://` URL.
    pub database: Option<String>,
    /// The address at which collectors reach this server. Without it, each request's own is taken.
    pub public_url: Option<String>,
    pub webhook: Option<Webhook>,
    pub clock: Arc<dyn Clock>,
}

impl Settings {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            database: None,
            public_url: None,
            webhook: None,
            clock: Arc::new(SystemClock),
        }
    }

    /// Whether [`App::open`] would create a new SQLite file.
    pub fn is_unused_folder(&self) -> bool {
        self.database.is_none() && !self.data.join(SQLITE_FILE).exists()
    }
}

/// A call that fails has changed nothing, and one that succeeds is on disk.
/// Several processes may open the same database.
pub struct App {
    pub(crate) db: Database,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) manifests_taken: Counter,
    pub(crate) webhooks_given_up: Counter,
    public_url: Option<String>,
    clock: Arc<dyn Clock>,
}

impl App {
    /// Creates or migrates the tables, and adds the bundled variants.
    pub fn open(settings: Settings) -> Result<Self> {
        let Settings { data, database, public_url, webhook, clock } = settings;
        let public_url = public_url.map(|url| url.trim_end_matches('/').to_owned());
        if let Some(url) = &public_url {
            check_http_url(url, true).map_err(|message| Invalid::at("--public-url", message))?;
        }
        let db = Database::open(&data, database.as_deref())?;
        let (manifests_taken, webhooks_given_up) = Default::default();
        let app = Self { db, webhook, manifests_taken, webhooks_given_up, public_url, clock };
        app.add_bundled_variants()?;
        Ok(app)
    }

    /// To the microsecond, as times are stored.
    pub fn now(&self) -> Timestamp {
        let now = self.clock.now();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }

    pub(crate) fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref()
    }

    pub(crate) fn check_storage(&self) -> Result<()> {
        self.db.read(|sql| sql.query("SELECT value FROM control_meta WHERE name = 'format'", &[]).map(drop))
    }
}

pub(crate) fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    SystemRandom::new()
        .fill(&mut random)
        .map_err(|_| Error::Storage("the system gives no random numbers".into()))?;
    Ok(hex::encode(random))
}
