//! What can go wrong with the database file, and what to do about it.

use std::path::Path;

use duebridge_engine::store::StoreError;
use rusqlite::ErrorCode;

use crate::block::Damaged;
use crate::disk;

pub(super) enum Fault {
    Sqlite(rusqlite::Error),
    Io(std::io::Error),
    Damaged,
    Foreign,
    Newer(i32),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let mistyped = matches!(error, rusqlite::Error::InvalidColumnType(..));
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            None if mistyped => Self::Damaged,
            _ => Self::Sqlite(error),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Damaged> for Fault {
    fn from(_: Damaged) -> Self {
        Self::Damaged
    }
}

impl Fault {
    pub fn explain(self, file: &Path) -> StoreError {
        let name = file.display();
        match self {
            Self::Damaged => StoreError::Unreadable(format!(
                "{name} is damaged, and was left as it is. Restore the data folder from a backup"
            )),
            Self::Foreign => StoreError::Unreadable(format!(
                "{name} is another program's database, and was left as it is. Choose another data folder"
            )),
            Self::Newer(found) => crate::newer_format(&name, found, super::file::FORMAT),
            Self::Io(error) => disk::explain(file, &error),
            Self::Sqlite(error) => {
                let remedy = match error.sqlite_error_code() {
                    Some(ErrorCode::DiskFull) => disk::FREE_SPACE,
                    Some(ErrorCode::DatabaseBusy) => "Close the program that keeps it locked, then try again",
                    Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                        disk::GRANT_ACCESS
                    }
                    // A full disk also shows as a plain I/O error, when the log's index cannot grow.
                    _ => "Check whether the disk is full or failing, then try again",
                };
                StoreError::Unavailable(format!("cannot use {name}: {error}. {remedy}"))
            }
        }
    }
}
