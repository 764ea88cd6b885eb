use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::{Cell, Dialect, Param, Row, SQLITE_FILE, Sql};
use crate::error::{Error, Result};

/// Bounds how long the first write of a group waits for its commit.
const LARGEST_GROUP: usize = 32;
const IDLE_READERS: usize = 8;

pub(crate) struct Sqlite {
    readers: Mutex<Vec<Session>>,
    writer: Mutex<Writer>,
    /// Writes that are waiting for the writer.
    queued: AtomicUsize,
    path: PathBuf,
}

/// Writes that arrive together share one commit, since the wait for the disk is most of a write's time.
struct Writer {
    session: Session,
    group_size: usize,
    committed: Arc<OnceLock<Result<()>>>,
}

struct Session {
    connection: Connection,
    path: PathBuf,
}

impl Sqlite {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(SQLITE_FILE);
        let unusable = |error: std::io::Error| {
            Error::Storage(format!(
                "cannot use {}: {error}. Give --data a folder that you can write",
                path.display()
            ))
        };
        fs::create_dir_all(folder).map_err(unusable)?;
        let mut private = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        // SQLite does not wait for another process that is switching a new file to WAL.
        let turn = private.write(true).create(true).open(folder.join("control.lock")).map_err(unusable)?;
        turn.lock().map_err(unusable)?;
        if !path.exists() {
            private.open(&path).map_err(unusable)?;
        }
        let session = Session::open(&path)?;
        session.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000")?;
        session.run("PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864")?;
        session.run("PRAGMA temp_store = MEMORY")?;
        let writer = Mutex::new(Writer { session, group_size: 0, committed: Arc::default() });
        Ok(Self { readers: Mutex::default(), writer, queued: AtomicUsize::new(0), path })
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let idle = lock(&self.readers).pop();
        let mut session = idle.map_or_else(|| Session::open(&self.path), Ok)?;
        let result = work(&mut session);
        let mut readers = lock(&self.readers);
        if readers.len() < IDLE_READERS {
            readers.push(session);
        }
        result
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.queued.fetch_add(1, Ordering::SeqCst);
        let mut writer = lock(&self.writer);
        self.queued.fetch_sub(1, Ordering::SeqCst);
        if writer.group_size == 0 {
            writer.session.run("BEGIN IMMEDIATE")?;
        }
        writer.group_size += 1;
        let committed = writer.committed.clone();

        let session = &mut writer.session;
        let result = session.run("SAVEPOINT one").and_then(|()| work(session));
        let released =
            session.run(if result.is_ok() { "RELEASE one" } else { "ROLLBACK TO one; RELEASE one" });
        // On a full disk SQLite may undo the whole transaction, and with it the group's earlier writes.
        let intact = released.map_err(|error| result.as_ref().err().cloned().unwrap_or(error));
        if intact.is_err() || writer.group_size >= LARGEST_GROUP || self.queued.load(Ordering::SeqCst) == 0 {
            writer.finish_group(intact);
        }
        drop(writer);
        committed.wait().clone().and(result)
    }
}

impl Writer {
    fn finish_group(&mut self, intact: Result<()>) {
        let outcome = intact.and_then(|()| self.session.run("COMMIT"));
        if !self.session.connection.is_autocommit() {
            let _ = self.session.run("ROLLBACK");
        }
        self.group_size = 0;
        let _ = std::mem::take(&mut self.committed).set(outcome);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(|error| explain(path, &error))?;
        connection.busy_timeout(Duration::from_secs(30)).map_err(|error| explain(path, &error))?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, path: path.into() })
    }

    fn run(&self, statements: &str) -> Result<()> {
        self.connection.execute_batch(statements).map_err(|error| explain(&self.path, &error))
    }
}

impl Sql for Session {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let rows = self.connection.prepare_cached(&sql.replace('$', "?")).and_then(|mut statement| {
            let width = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                let cells = (0..width).map(|index| match row.get_ref(index)? {
                    ValueRef::Null => Ok(Cell::Null),
                    ValueRef::Integer(number) => Ok(Cell::Int(number)),
                    _ => row.get(index).map(Cell::Text),
                });
                cells.collect::<rusqlite::Result<_>>().map(Row)
            };
            statement.query_map(params_from_iter(params), read)?.collect()
        });
        rows.map_err(|error| explain(&self.path, &error))
    }

    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
        }
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let remedy = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => "End the other program that is writing to it",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "Restore it from a backup",
        _ => "Check that the disk has room and that this user may write the folder",
    };
    Error::Storage(format!("{}: {error}. {remedy}", path.display()))
}
