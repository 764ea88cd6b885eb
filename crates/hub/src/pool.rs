//! A pool with all that works on it, and where its records are stored.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use duebridge_engine::store::{Archive, Changes, Chunks, Record, Store};
use duebridge_model::Model;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;

use crate::GroupingHandler;
use crate::config::{Config, PoolConfig};
use crate::error::{Error, Result};
use crate::leases::Leases;
use crate::metrics::Metrics;
use crate::outlet::Outlet;
use crate::signal::Signal;

/// How many records are read at a time.
pub(crate) const PAGE: usize = 1000;

/// What a hub's pools have in common.
pub(crate) struct Shared {
    pub config: Config,
    pub outbox: Arc<dyn Archive>,
    pub leases: Leases,
    pub signal: Arc<Signal>,
    pub metrics: Metrics,
    /// The folder for bodies on their way in.
    pub spool: PathBuf,
}

pub(crate) struct Pool {
    pub name: String,
    pub config: PoolConfig,
    pub zone: TimeZone,
    pub shared: Arc<Shared>,
    pub canonical: duebridge_engine::Pool,
    pub outlets: Vec<Outlet>,
    pub grouping: Option<Arc<dyn GroupingHandler>>,
    /// The last composition was full, and the next follows at once.
    pub catching_up: AtomicBool,
}

/// A pool's spaces in the store. The values are JSON, except for chunks.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Space {
    /// The last id given out, by the name of a history.
    Counters,
    Loads,
    Compositions,
    Publications,
    /// The loads that wait to be composed.
    Queue,
    /// Their updates.
    Chunks,
    /// Loads that are being written in parts, or were when their hub was killed.
    Staged,
    SetAside,
    /// The load of each idempotency key.
    Keys,
    /// The IDocs that were loaded.
    Seen,
    /// How each target's last publication ended.
    Targets,
}

impl Space {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Loads => "loads",
            Self::Compositions => "compositions",
            Self::Publications => "publications",
            Self::Queue => "queue",
            Self::Chunks => "chunks",
            Self::Staged => "staged",
            Self::SetAside => "set-aside",
            Self::Keys => "keys",
            Self::Seen => "seen",
            Self::Targets => "targets",
        }
    }
}

impl Pool {
    pub(crate) fn store(&self) -> &dyn Store {
        &**self.canonical.engine().store()
    }

    pub(crate) fn model(&self) -> &Model {
        self.canonical.model()
    }

    pub(crate) fn today(&self) -> Date {
        self.zone.to_datetime(Timestamp::now()).date()
    }

    pub(crate) fn space(&self, space: Space) -> String {
        format!("hub/{}/{}", self.name, space.name())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, space: Space, key: &str) -> Result<Option<T>> {
        let stored = self.store().get(&self.space(space), key)?;
        Ok(stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    /// A space's records in key order, read a page at a time.
    pub(crate) fn scan<'a, T: DeserializeOwned>(
        &'a self,
        space: Space,
        prefix: &'a str,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<(String, T)>> + use<'a, T> {
        let space = self.space(space);
        let scan = move |after: Option<&str>, limit| self.store().scan(&space, prefix, after, limit);
        one_by_one(Chunks::new(PAGE, scan).after(after)).map(|record: Result<Record>| {
            record.and_then(|(key, bytes)| Ok((key, serde_json::from_slice(&bytes)?)))
        })
    }

    pub(crate) fn delete_prefix(&self, space: Space, prefix: &str, at_a_time: usize) -> Result<()> {
        let space = self.space(space);
        loop {
            let (records, mut changes) =
                (self.store().scan(&space, prefix, None, at_a_time)?, Changes::default());
            if records.is_empty() {
                return Ok(());
            }
            let gone = changes.then(&space);
            records.iter().for_each(|(key, _)| gone.delete(key));
            self.store().write(None, &changes)?;
        }
    }
}

/// The entries of [`Chunks`].
pub(crate) fn one_by_one<T, E: Into<Error>>(
    chunks: impl Iterator<Item = Result<Vec<T>, E>>,
) -> impl Iterator<Item = Result<T>> {
    chunks.flat_map(|chunk| match chunk {
        Ok(entries) => entries.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error.into())],
    })
}
