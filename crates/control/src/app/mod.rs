//! Every rule of the control plane, as blocking calls that know nothing of HTTP.

mod agents;
mod briefs;
mod events;
mod handlers;
mod hubs;
mod lifecycle;
mod locked;
mod manifests;
mod outcomes;
mod record;
mod request_log;
mod requests;
mod rollout;
mod runs;
mod scope;
mod secret;
mod sessions;
mod tokens;
mod upgrade;
mod variant_in_use;
mod variant_text;
mod variant_versions;
mod variants;

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_clock::{Clock, SystemClock};
use duebridge_config::{Invalid, check_http_url};
pub(crate) use events::{Change, Event, TokenMention};
pub(crate) use handlers::id_from;
pub use manifests::Receipt;
pub use record::Handler;
pub use request_log::HandlerRequest;
pub use rollout::{RolloutAction, RolloutStep};
pub use runs::{Alike, Run, RunFilter};
pub(crate) use secret::{check_no_token, find_token, random_hex};
pub(crate) use sessions::Session;
pub use tokens::{IssuedToken, NewToken, Token};
pub use variant_versions::{Base, Stage, VariantVersion};
pub use variants::{Variant, VariantUser};

use crate::db::{Database, SQLITE_FILE};
use crate::error::Result;
use crate::oidc::Oidc;
use crate::webhook::{Announcer, Webhook};

pub struct Settings {
    /// The folder of the SQLite file. Unused with `database`.
    pub data: PathBuf,
    /// A `postgres://` URL.
    pub database: Option<String>,
    /// The address at which collectors reach this server. Without it, each request's own is taken.
    pub public_url: Option<String>,
    pub webhook: Option<Webhook>,
    /// Lets people sign in to the console by OpenID Connect.
    pub oidc: Option<Oidc>,
    pub clock: Arc<dyn Clock>,
}

impl Settings {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            database: None,
            public_url: None,
            webhook: None,
            oidc: None,
            clock: Arc::new(SystemClock),
        }
    }

    /// Whether [`App::open`] would create a new SQLite file.
    pub fn is_unused_folder(&self) -> bool {
        self.database.is_none() && !self.data.join(SQLITE_FILE).exists()
    }
}

/// The control plane's parts, on one database that several processes may open.
/// A call that fails has changed nothing, and one that succeeds is on disk.
pub struct App {
    pub handlers: handlers::Handlers,
    pub lifecycle: lifecycle::Lifecycle,
    pub manifests: manifests::Manifests,
    pub runs: runs::Runs,
    pub requests: requests::Requests,
    pub agents: agents::Agents,
    pub hubs: hubs::Hubs,
    pub variants: variants::Variants,
    pub tokens: tokens::Tokens,
    pub sessions: sessions::Sessions,
    pub(crate) events: events::Events,
    pub(crate) writer: locked::HandlerWriter,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) announcer: Announcer,
    pub(crate) db: Database,
}

impl App {
    /// Creates or migrates the tables, and adds the bundled variants.
    pub fn open(settings: Settings) -> Result<Self> {
        let Settings { data, database, public_url, webhook, oidc, clock } = settings;
        let public_url = public_url.map(|url| url.trim_end_matches('/').to_owned());
        if let Some(url) = &public_url {
            check_http_url(url, true).map_err(|message| Invalid::at("--public-url", message))?;
        }
        let db = Database::open(&data, database.as_deref(), clock)?;
        let writer = locked::HandlerWriter { db: db.clone(), notifies: webhook.is_some() };
        upgrade::finish(&writer)?;
        let variants = variants::Variants { db: db.clone() };
        variants.add_bundled()?;
        Ok(Self {
            handlers: handlers::Handlers { db: db.clone(), writer: writer.clone() },
            hubs: hubs::Hubs { writer: writer.clone() },
            lifecycle: lifecycle::Lifecycle { db: db.clone(), writer: writer.clone(), public_url },
            manifests: manifests::Manifests { writer: writer.clone(), taken: Default::default() },
            requests: requests::Requests { db: db.clone(), writer: writer.clone() },
            agents: agents::Agents { db: db.clone(), writer: writer.clone() },
            runs: runs::Runs { db: db.clone() },
            tokens: tokens::Tokens { db: db.clone() },
            sessions: sessions::Sessions { db: db.clone() },
            events: events::Events { db: db.clone() },
            announcer: Announcer { db: db.clone(), webhook, given_up: Default::default() },
            oidc,
            variants,
            writer,
            db,
        })
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.db.now()
    }
}
