//! The engine's store and archives on SQLite, PostgreSQL and files.

mod block;
mod disk;
mod file_archive;
pub mod packed;
pub mod postgres;
mod sqlite;
mod storage;
mod store_archive;

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use duebridge_engine::store::StoreError;

pub use file_archive::FileArchive;
pub use sqlite::SqliteStore;
pub use storage::{Storage, open, open_read_only};
pub use store_archive::StoreArchive;

/// What these mutexes guard stays sound when a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A scan's keys as bytes: from the first, up to but without the second.
fn key_range(prefix: &str, after: Option<&str>) -> (Vec<u8>, Vec<u8>) {
    let from = match after {
        Some(after) if after >= prefix => [after.as_bytes(), &[0]].concat(),
        _ => prefix.into(),
    };
    // UTF-8 has no such byte.
    (from, [prefix.as_bytes(), &[0xff]].concat())
}

fn newer_format(state: &dyn Display, found: i32, known: i32) -> StoreError {
    StoreError::Unreadable(format!(
        "{state} has format {found}, and this version of Duebridge knows only up to {known}. \
         It was left as it is. Upgrade Duebridge"
    ))
}

fn read_only() -> StoreError {
    StoreError::Unavailable("the state was opened only to be read, so nothing was changed".into())
}
