use std::borrow::Cow;
use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_config::{Retry, Sap};
use duebridge_http_client::Transport;
use duebridge_secrets::SapSecret;

use crate::connection::Connection;
use crate::logon::FailedLogons;
use crate::paging::page;
use crate::query::Condition;
use crate::{Cursor, EntityQuery, Error, Filter, Metadata, Page};

/// Reads from one SAP system. It may be shared between threads.
pub struct Client(Connection);

impl Client {
    /// A real transport must be made with the secret's `tls`.
    pub fn new(
        sap: &Sap,
        retry: &Retry,
        secret: SapSecret,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Error> {
        Connection::new(sap, retry, secret, transport, clock).map(Self)
    }

    /// The page at `cursor`. Every page of one read takes the same source and filter.
    pub fn page(
        &self,
        source: &EntityQuery,
        filter: Option<&Filter>,
        cursor: &Cursor,
    ) -> Result<Page, Error> {
        page(&self.0, source, filter, cursor)
            .map_err(|error| error.during(&self.0.address.path(source, &source.set)))
    }

    pub fn metadata(&self, source: &EntityQuery) -> Result<Metadata, Error> {
        self.0.metadata(source)
    }

    /// Text without any secret that a server has echoed into it.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.redact(text)
    }

    /// What SAP wrote into its last error reply, once. It may name a debtor, so no error and no log holds it.
    pub fn take_words(&self) -> Option<String> {
        self.0.last_words.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take()
    }

    /// Tells one user and password from another, and is far too short to give them away. `None` without a password.
    pub fn password_mark(&self) -> Option<u16> {
        self.0.failed_logons.as_ref().map(|failed| failed.mark)
    }

    /// How many logons with the password have failed since the last that worked. After two, no more is tried.
    pub fn failed_logons(&self) -> u32 {
        self.0.failed_logons.as_ref().map_or(0, FailedLogons::get)
    }

    /// Takes over that number from an earlier run with the same password.
    pub fn set_failed_logons(&self, count: u32) {
        self.0.failed_logons.iter().for_each(|failed| failed.set(count));
    }

    /// Whether every request of a read with this filter stays within the limit on URLs.
    pub fn fits(&self, source: &EntityQuery, filter: &Filter) -> bool {
        // Room for key values of 64 bytes once escaped.
        let key = vec!["0".repeat(64); source.key.len()];
        let condition = Condition::of(Some(filter), source.version)
            .and(&Condition::at(source, &key[..source.group.min(key.len())]))
            .and(&Condition::after(source, &key));
        self.0.has_room(source, &condition)
    }
}
