//! A few connections, opened when needed and replaced when they break.

use std::error::Error as _;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use duebridge_engine::store::StoreError;
use postgres::error::SqlState;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::tls;

/// A connection that rested for longer is tried before it is lent, as the server may have restarted.
const TRUSTED_REST: Duration = Duration::from_millis(200);
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(60);

pub struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    label: String,
    size: usize,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<(Client, Instant)>,
    lent: usize,
}

/// A [`Client`] that goes back to its pool on drop.
pub struct Connection<'a> {
    pool: &'a Pool,
    client: Option<Client>,
}

impl Pool {
    /// Opens one connection now, and up to `size` later.
    pub fn connect(url: &str, size: usize) -> Result<Self, StoreError> {
        let address = Address::parse(url).map_err(StoreError::Unavailable)?;
        let tls = tls::connector(address.verify, address.root_certificate.as_deref())
            .map_err(StoreError::Unavailable)?;
        let (label, config) = (address.label(), address.config);
        let pool =
            Self { config, tls, label, size: size.max(1), state: Mutex::default(), returned: Condvar::new() };
        drop(pool.get()?);
        Ok(pool)
    }

    pub fn get(&self) -> Result<Connection<'_>, StoreError> {
        let (mut state, wait) = self
            .returned
            .wait_timeout_while(self.state(), WAIT_FOR_CONNECTION, |state| state.lent >= self.size)
            .unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return Err(StoreError::Unavailable(format!(
                "all connections to PostgreSQL at {} stayed busy for a minute. Look for load or locks there",
                self.label
            )));
        }
        state.lent += 1;
        let rested = state.idle.pop();
        drop(state);

        // From here on, dropping it frees the place.
        let mut connection = Connection { pool: self, client: None };
        let working = rested.and_then(|(mut client, since)| {
            (since.elapsed() < TRUSTED_REST || client.is_valid(Duration::from_secs(10)).is_ok())
                .then_some(client)
        });
        connection.client = Some(match working {
            Some(client) => client,
            None => self.config.connect(self.tls.clone()).map_err(|error| self.explain(&error))?,
        });
        Ok(connection)
    }

    /// Names the cause and the remedy, with neither the password nor the values that the server quotes.
    pub fn explain(&self, error: &postgres::Error) -> StoreError {
        let cause = match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        let remedy = match error.code() {
            Some(&SqlState::DISK_FULL) => "Free space on the database server, then try again",
            Some(&SqlState::INVALID_CATALOG_NAME) => "Create the database, or correct its name in the URL",
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                "Grant the user CREATE on the schema, and use of its tables"
            }
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => "Point the URL at the primary server",
            Some(&SqlState::TOO_MANY_CONNECTIONS) => "Raise `max_connections`, or run fewer processes",
            Some(code) if code.code().starts_with("28") => "Check the user and password, and pg_hba.conf",
            Some(_) => "See the database server's log, then try again",
            None if cause.contains("password") => "Give the password in the URL or in PGPASSWORD",
            None if cause.contains("TLS") => "Check `sslmode` and `sslrootcert` in the URL",
            None => "Check that the server runs and can be reached, then try again",
        };
        StoreError::Unavailable(format!("PostgreSQL at {}: {cause}. {remedy}", self.label))
    }

    pub(super) fn label(&self) -> &str {
        &self.label
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A client blocks as it closes, which panics on an async worker; and the last owner may be one.
        let idle = std::mem::take(&mut self.state().idle);
        let _ = std::thread::spawn(move || drop(idle)).join();
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        let client = self.client.take().filter(|client| !client.is_closed());
        let mut state = self.pool.state();
        state.lent -= 1;
        // What broke this connection has most likely broken the others.
        let suspect = if client.is_none() { std::mem::take(&mut state.idle) } else { Vec::new() };
        state.idle.extend(client.map(|client| (client, Instant::now())));
        drop(state);
        self.pool.returned.notify_one();
        drop(suspect);
    }
}

impl Deref for Connection<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("a lent connection has its client")
    }
}

impl DerefMut for Connection<'_> {
    fn deref_mut(&mut self) -> &mut Client {
        self.client.as_mut().expect("a lent connection has its client")
    }
}
