//! What the store and the archive share about the local disk.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use duebridge_ports::StoreError;

pub(crate) const FREE_SPACE: &str = "Free space on that disk, then try again; what was stored before is safe";
pub(crate) const GRANT_ACCESS: &str = "Run as the user who owns the data folder, or choose a writable one";

/// Creates the folder and its parents durably, for their owner alone: they will hold debtors' details.
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if parent != folder {
        create_folder(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if !folder.is_dir() => Err(error),
        _ => sync_folder(parent),
    }
}

/// A file's new name survives a crash of the machine only once its folder is synced.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn explain(path: &Path, error: &io::Error) -> StoreError {
    let remedy = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => FREE_SPACE,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => GRANT_ACCESS,
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
            "A file stands where a folder should be: move it, or choose another data folder"
        }
        _ => "Check the disk, then try again",
    };
    StoreError::Unavailable(format!("cannot use {}: {error}. {remedy}", path.display()))
}
