//! Blobs as files.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};
use std::time::Duration;

use duebridge_engine::store::{Archive, StoreError, check_blob_name};

use crate::{disk, lock};

/// No blob's name starts with a dot.
const UNFINISHED: &str = ".unfinished-";
/// By then the process that began the file is surely gone.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// An [`Archive`] in a folder, which is created by the first `put`. A blob's name is its path there.
pub struct FileArchive {
    root: PathBuf,
    swept: Once,
    /// Keeps `delete` from removing an empty folder that `put` is about to fill.
    folders: Mutex<()>,
}

impl FileArchive {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), swept: Once::new(), folders: Mutex::new(()) }
    }

    fn path(&self, name: &str) -> Result<PathBuf, StoreError> {
        check_blob_name(name).map(|()| self.root.join(name))
    }

    /// The name's first folder, such as `raw`. It is never removed, and may be a disk of its own.
    fn top(&self, name: &str) -> PathBuf {
        name.split_once('/').map_or_else(|| self.root.clone(), |(top, _)| self.root.join(top))
    }

    fn store(&self, top: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
        disk::create_folder(top)?;
        let file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(top)?;
        disk::write_once(file.as_file(), bytes)?;
        file.as_file().sync_all()?;
        let folder = path.parent().unwrap_or(top);
        {
            let _kept = lock(&self.folders);
            disk::create_folder(folder)?;
            file.persist(path)?;
        }
        unless_absent(disk::sync_folder(folder)).map(drop)
    }

    /// Removes what killed processes left half written. A file that is missed costs only space.
    fn sweep(&self) {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let tops = entries(&self.root).map(|top| top.path()).chain([self.root.clone()]);
        for file in tops.flat_map(|top| entries(&top)) {
            let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if file.file_name().to_string_lossy().starts_with(UNFINISHED) && age() > Some(ABANDONED_AFTER) {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    fn collect(&self, prefix: &str, after: &str, limit: usize, names: &mut Vec<String>) -> io::Result<()> {
        let mut children = Vec::new();
        for entry in unless_absent(fs::read_dir(self.root.join(prefix)))?.into_iter().flatten() {
            let entry = entry?;
            let Some(part) =
                entry.file_name().into_string().ok().filter(|part| check_blob_name(part).is_ok())
            else {
                continue;
            };
            // With its slash, a folder sorts where its blobs' names do.
            let is_folder = unless_absent(entry.file_type())?.is_some_and(|kind| kind.is_dir());
            let name = format!("{prefix}{part}{}", if is_folder { "/" } else { "" });
            if name.as_str() > after || (is_folder && after.starts_with(&name)) {
                children.push(name);
            }
        }
        children.sort_unstable();
        for name in children {
            if names.len() == limit {
                break;
            } else if name.ends_with('/') {
                self.collect(&name, after, limit, names)?;
            } else {
                names.push(name);
            }
        }
        Ok(())
    }
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
            ) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

impl Archive for FileArchive {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        let path = self.path(name)?;
        self.swept.call_once(|| self.sweep());
        self.store(&self.top(name), &path, bytes).map_err(|error| disk::explain(&path, &error))
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.path(name)?;
        unless_absent(fs::read(&path)).map_err(|error| disk::explain(&path, &error))
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        let (path, top) = (self.path(name)?, self.top(name));
        unless_absent(fs::remove_file(&path)).map_err(|error| disk::explain(&path, &error))?;
        let _kept = lock(&self.folders);
        // This stops at the first folder that is not empty.
        let _ = path.ancestors().skip(1).take_while(|folder| *folder != top).try_for_each(fs::remove_dir);
        Ok(())
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        let folder = self.path(prefix.strip_suffix('/').unwrap_or_default())?;
        let mut names = Vec::new();
        self.collect(prefix, after.unwrap_or_default(), limit, &mut names)
            .map_err(|error| disk::explain(&folder, &error))?;
        Ok(names)
    }
}
