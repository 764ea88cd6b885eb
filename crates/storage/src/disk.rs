//! What the store and the archive share about the local disk.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;

use duebridge_engine::store::StoreError;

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

/// Fills an empty file that will hardly be read again. Where the file system allows it, the bytes go past the
/// kernel's cache: filling and freeing that costs more than all the rest of a write. It still needs a sync.
pub(crate) fn write_once(file: &File, bytes: &[u8]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match write_direct(file, bytes) {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
        outcome => return outcome,
    }
    file.write_all_at(bytes, 0)
}

#[cfg(target_os = "linux")]
fn write_direct(file: &File, bytes: &[u8]) -> io::Result<()> {
    use rustix::fs::{OFlags, fcntl_setfl};
    /// A direct write's address and length must be multiples of the disk's block size, which this is.
    const BLOCK: usize = 4096;
    if bytes.len() < 16 * BLOCK {
        return Err(ErrorKind::Unsupported.into());
    }
    let (blocks, rest) = bytes.split_at(bytes.len() / BLOCK * BLOCK);
    // Large allocations mostly start on a block, and then need no copy.
    let (mut copy, mut start) = (Vec::<u8>::new(), 0);
    if !blocks.as_ptr().addr().is_multiple_of(BLOCK) {
        copy.reserve(blocks.len() + BLOCK);
        start = copy.as_ptr().addr().wrapping_neg() % BLOCK;
        copy.resize(start, 0);
        copy.extend_from_slice(blocks);
    }
    fcntl_setfl(file, OFlags::DIRECT)?;
    let written = file.write_all_at(if copy.is_empty() { blocks } else { &copy[start..] }, 0);
    fcntl_setfl(file, OFlags::empty())?;
    written.and_then(|()| file.write_all_at(rest, blocks.len() as u64))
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
