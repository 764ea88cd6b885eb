use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use duebridge_clock::Clock;
use duebridge_config::{Retry, Sap};
use duebridge_engine::{Background, Threads};
use duebridge_http_client::Transport;
use duebridge_secrets::SapSecret;

use crate::connection::Connection;
use crate::habits::Habits;
use crate::logon::FailedLogons;
use crate::paging::{EarlyPages, page};
use crate::query::Condition;
use crate::{Cursor, EntityQuery, Error, Filter, Metadata, Pace, Page};

/// Reads from one SAP system. It may be shared between threads.
pub struct Client {
    connection: Arc<Connection>,
    threads: Option<Arc<dyn Threads>>,
    early: Option<EarlyPages>,
}

impl Client {
    /// A real transport must be made with the secret's `tls`.
    pub fn new(
        sap: &Sap,
        retry: &Retry,
        secret: SapSecret,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Error> {
        let connection = Arc::new(Connection::new(sap, retry, secret, transport, clock)?);
        Ok(Self { connection, threads: None, early: None })
    }

    /// A client on the same connection that makes requests side by side on these threads. It may hold pages that it
    /// has asked for early, so it must not outlive a run.
    pub fn side_by_side(&self, threads: Option<Arc<dyn Threads>>) -> Self {
        let early = threads.clone().map(|threads| EarlyPages::new(self.connection.clone(), threads));
        Self { connection: self.connection.clone(), threads, early }
    }

    /// How many requests may be made at once just now.
    pub(crate) fn width(&self) -> usize {
        if self.threads.is_some() { self.connection.concurrency.allowed() } else { 1 }
    }

    /// Does the jobs at once, each with a client that makes one request at a time.
    pub(crate) fn all<T: Send + 'static>(
        &self,
        jobs: Vec<impl FnOnce(&Self) -> T + Send + 'static>,
    ) -> Vec<T> {
        self.early.iter().for_each(EarlyPages::forget);
        let Some(threads) = self.threads.as_deref().filter(|_| jobs.len() > 1) else {
            return jobs.into_iter().map(|job| job(&self.side_by_side(None))).collect();
        };
        let mut started = Vec::new();
        for job in jobs {
            let client = self.side_by_side(None);
            started.push_mut(Background::new(threads)).start(move || job(&client));
        }
        started.iter_mut().filter_map(Background::wait).collect()
    }

    pub(crate) fn habits(&self) -> &Habits {
        &self.connection.habits
    }

    /// The page at `cursor`. Every page of one read takes the same source and filter.
    pub fn page(
        &self,
        source: &EntityQuery,
        filter: Option<&Filter>,
        cursor: &Cursor,
    ) -> Result<Page, Error> {
        page(&self.connection, self.early.as_ref(), source, filter, cursor)
            .map_err(|error| error.during(&self.connection.address.path(source, &source.set)))
    }

    pub fn metadata(&self, source: &EntityQuery) -> Result<Metadata, Error> {
        self.connection.metadata(source)
    }

    /// Text without any secret that a server has echoed into it.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.connection.redact(text)
    }

    /// What SAP wrote into its last error reply, once. It may name a debtor, so no error and no log holds it.
    pub fn take_words(&self) -> Option<String> {
        self.connection.last_words.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take()
    }

    /// Tells one user and password from another, and is far too short to give them away. `None` without a password.
    pub fn password_mark(&self) -> Option<u16> {
        self.connection.failed_logons.as_ref().map(|failed| failed.mark)
    }

    /// How many logons with the password have failed since the last that worked. After two, no more is tried.
    pub fn failed_logons(&self) -> u32 {
        self.connection.failed_logons.as_ref().map_or(0, FailedLogons::get)
    }

    /// Takes over that number from an earlier run with the same password.
    pub fn set_failed_logons(&self, count: u32) {
        self.connection.failed_logons.iter().for_each(|failed| failed.set(count));
    }

    pub fn pace(&self) -> Pace {
        let spent_attempts = self.connection.spent_attempts.load(Ordering::Relaxed);
        Pace { sizes: self.connection.sizes.halved(), spent_attempts }
    }

    /// Goes on where the client of an earlier step stopped.
    pub fn set_pace(&self, pace: Pace) {
        self.connection.sizes.take_over(pace.sizes);
        self.connection.spent_attempts.store(pace.spent_attempts, Ordering::Relaxed);
    }

    /// The read has moved on, so the next request has all its attempts.
    pub(crate) fn note_progress(&self) {
        self.connection.spent_attempts.store(0, Ordering::Relaxed);
    }

    /// Whether every request of a read with this filter stays within the limit on URLs.
    pub fn fits(&self, source: &EntityQuery, filter: &Filter) -> bool {
        // Room for key values of 64 bytes once escaped.
        let key = vec!["0".repeat(64); source.key.len()];
        let condition = Condition::of(Some(filter), source.version)
            .and(&Condition::at(source, &key[..source.group.min(key.len())]))
            .and(&Condition::after(source, &key));
        self.connection.has_room(source, &condition)
    }
}
