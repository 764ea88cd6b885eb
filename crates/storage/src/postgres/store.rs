//! Opening the store that several machines share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use duebridge_engine::store::{Lease, Store, StoreError};

use super::blocks::Blocks;
use super::format_1::Format1;
use super::namespace::Namespace;
use super::schema::{self, Tables};
use crate::packed::{PackedStore, Unpacked};

/// How long another process waits for a migration whose own has been killed.
const MIGRATION_LEASE: Duration = Duration::from_secs(60);

/// A [`Store`] in PostgreSQL. Stores of different namespaces share the tables and see nothing of each other.
pub type PostgresStore = PackedStore<Blocks>;

impl PostgresStore {
    /// Creates the tables if they are missing, and packs this namespace's records of format 1.
    pub fn open(url: &str, namespace: &str) -> Result<Self, StoreError> {
        let namespace = Namespace::connect(url, namespace)?;
        let tables = schema::bring_up_to_date(&namespace.pool)?;
        let (namespace, old) = with_format_1(namespace, tables)?;
        let needs_migration = old.is_some();
        let store = Self::new(Blocks(namespace), old);
        if needs_migration {
            migrate(&store)?;
        }
        Ok(store)
    }

    /// Changes nothing, and gives `None` where the tables are missing.
    pub(crate) fn open_existing(url: &str, namespace: &str) -> Result<Option<Self>, StoreError> {
        let namespace = Namespace::connect(url, namespace)?;
        let Some(tables) = schema::tables(&namespace.pool)? else { return Ok(None) };
        let (namespace, old) = with_format_1(namespace, tables)?;
        Ok(Some(Self::new(Blocks(namespace), old)))
    }
}

type Opened = (Arc<Namespace>, Option<Box<dyn Unpacked>>);

/// Gives the namespace's records of format 1, unless its blocks are all there is.
fn with_format_1(namespace: Namespace, tables: Tables) -> Result<Opened, StoreError> {
    let namespace = Arc::new(namespace);
    let old = Format1 { namespace: namespace.clone(), is_renamed: tables != Tables::Format1 };
    let counts = match tables {
        Tables::Format1 => true,
        Tables::Both => !old.spaces(None)?.0.is_empty(),
        Tables::Format2 => false,
    };
    Ok((namespace, counts.then(|| Box::new(old) as Box<dyn Unpacked>)))
}

/// Of several processes that start at once, one migrates and the others wait for it.
fn migrate(store: &PostgresStore) -> Result<(), StoreError> {
    let lease =
        Lease { name: "migration".into(), holder: format!("{:016x}", RandomState::new().hash_one(0)) };
    tracing::info!(
        "converting the state in PostgreSQL from the format of Duebridge 0.1.0, or waiting for that"
    );
    loop {
        if !store.acquire(&lease, MIGRATION_LEASE)? {
            std::thread::sleep(Duration::from_millis(200));
            continue;
        }
        match store.migrate(&lease) {
            Ok(false) | Err(StoreError::LeaseLost(_)) => {}
            outcome => {
                let released = store.release(&lease);
                return outcome.and(released);
            }
        }
    }
}
