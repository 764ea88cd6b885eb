//! Opening the database file, and its format.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::fault::Fault;
use crate::disk;

pub(super) const FORMAT: i32 = 2;
const APPLICATION: i32 = i32::from_be_bytes(*b"DueS");
const SCHEMA: &str = "
    CREATE TABLE blocks (id INTEGER PRIMARY KEY, space TEXT NOT NULL, last BLOB NOT NULL, data BLOB NOT NULL);
    CREATE UNIQUE INDEX blocks_by_last_key ON blocks (space, last);";

pub(super) fn open_or_create(folder: &Path, file: &Path) -> Result<Connection, Fault> {
    disk::create_folder(folder)?;
    // SQLite does not wait for its lock when it turns on the log, so two first starts take turns here.
    let turn = File::open(folder)?;
    turn.lock()?;
    // Never open an existing file beside SQLite: closing it would drop this process's locks on it.
    if !file.try_exists()? {
        File::options().write(true).create_new(true).mode(0o600).open(file)?;
        turn.sync_all()?;
    }
    let connection = connect(file, "")?;
    let is_set_up = check_format(&connection, file)?;
    connection.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA secure_delete = FAST; PRAGMA cache_size = -4096; PRAGMA journal_size_limit = 33554432;",
    )?;
    if !is_set_up {
        connection.execute_batch(&format!(
            "BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT;"
        ))?;
    } else if connection.query_row("PRAGMA user_version", [], |row| row.get::<_, i32>(0))? < FORMAT {
        // The blocks of format 1 are read as they are.
        connection.execute_batch(&format!("PRAGMA user_version = {FORMAT}"))?;
    }
    Ok(connection)
}

/// Where there is no state yet, this reads as empty.
pub(super) fn open_to_read(file: &Path) -> Result<Connection, Fault> {
    let existing = if file.try_exists()? { existing(file)? } else { None };
    let connection = match existing {
        Some(connection) => connection,
        None => {
            let empty = Connection::open_in_memory()?;
            empty.execute_batch(SCHEMA)?;
            empty
        }
    };
    connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1024;")?;
    Ok(connection)
}

fn existing(file: &Path) -> Result<Option<Connection>, Fault> {
    let open = |options| {
        let connection = connect(file, options)?;
        Ok(check_format(&connection, file)?.then_some(connection))
    };
    match open("") {
        // On a read-only medium, such as a backup, SQLite cannot make its log. With none there, it needs none.
        Err(Fault::Sqlite(error))
            if matches!(error.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
                && !has_log(file) =>
        {
            open("?immutable=1")
        }
        outcome => outcome,
    }
}

/// Opens for writing even to read, because a read-only connection leaves the log's files behind.
fn connect(file: &Path, options: &str) -> rusqlite::Result<Connection> {
    let uri = format!("file:{}{options}", percent_encode(file.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.busy_timeout(Duration::from_secs(60))?;
    Ok(connection)
}

fn has_log(file: &Path) -> bool {
    file.with_extension("sqlite-wal").metadata().is_ok_and(|log| log.len() > 0)
}

/// Gives whether the tables are there; a file without any is yet to be set up.
fn check_format(connection: &Connection, file: &Path) -> Result<bool, Fault> {
    // Closing folds a leftover log into the file, which must not happen to a file that is refused.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log(file))?;
    let (application, format, tables): (i32, i32, i32) = connection.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let is_set_up = match (application, format, tables) {
        (0, 0, 0) => false,
        (APPLICATION, 1..=FORMAT, _) => true,
        (APPLICATION, newer, _) if newer > FORMAT => return Err(Fault::Newer(newer)),
        _ => return Err(Fault::Foreign),
    };
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(is_set_up)
}
