use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_storage::postgres::Pool;
use jiff::Timestamp;

use super::schema;
use super::sql::Sql;
use super::sqlite::Sqlite;
use crate::error::{Error, Result};

/// The time-outs keep one frozen server from holding a data handler's row against all others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '30s'; \
                     SET LOCAL idle_in_transaction_session_timeout = '60s'";

/// The tables, and the clock that dates what is written to them. A clone shares both.
#[derive(Clone)]
pub(crate) struct Database {
    backend: Arc<Backend>,
    clock: Arc<dyn Clock>,
}

enum Backend {
    Sqlite(Box<Sqlite>),
    Postgres(Pool),
}

impl Database {
    pub(crate) fn open(data: &Path, url: Option<&str>, clock: Arc<dyn Clock>) -> Result<Self> {
        let backend = match url {
            Some(url) => Backend::Postgres(Pool::connect(url, 10).map_err(Error::storage)?),
            None => Backend::Sqlite(Box::new(Sqlite::open(data)?)),
        };
        let database = Self { backend: Arc::new(backend), clock };
        database.write(schema::migrate)?;
        Ok(database)
    }

    /// To the microsecond, as times are stored.
    pub(crate) fn now(&self) -> Timestamp {
        let now = self.clock.now();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }

    /// Each statement sees what was committed when it started.
    pub(crate) fn read<T>(&self, work: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        match &*self.backend {
            Backend::Sqlite(sqlite) => sqlite.read(work),
            Backend::Postgres(pool) => {
                work(Sql::Postgres(&RefCell::new(pool.get().map_err(Error::storage)?), pool))
            }
        }
    }

    /// All or nothing, and on disk before it returns `Ok`.
    pub(crate) fn write<T>(&self, work: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        // A panic must not leave a transaction open on a connection that others go on to use.
        let work = |sql: Sql| {
            catch_unwind(AssertUnwindSafe(|| work(sql)))
                .unwrap_or_else(|_| Err(Error::storage("a write panicked and was undone")))
        };
        match &*self.backend {
            Backend::Sqlite(sqlite) => sqlite.write(work),
            Backend::Postgres(pool) => {
                let client = RefCell::new(pool.get().map_err(Error::storage)?);
                let run = |sql| {
                    client.borrow_mut().batch_execute(sql).map_err(|e| Error::storage(pool.explain(&e)))
                };
                let result = run(BEGIN).and_then(|()| work(Sql::Postgres(&client, pool)));
                let ended = run(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
                result.and_then(|value| ended.map(|()| value))
            }
        }
    }
}
