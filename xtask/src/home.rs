//! A temporary folder for a server that must not run as root.

use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{command, is_root};

/// The id of `nobody`, and of its group.
const UNPRIVILEGED: u32 = 65534;

pub struct Home {
    folder: TempDir,
    pub user: u32,
    pub group: u32,
}

impl Home {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        if is_root() {
            chown(folder.path(), Some(UNPRIVILEGED), Some(UNPRIVILEGED))?;
        }
        let owner = folder.path().metadata()?;
        Ok(Self { folder, user: owner.uid(), group: owner.gid() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A command that runs in the folder, as its owner.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command(program);
        command.current_dir(self.path());
        if is_root() {
            command.uid(self.user).gid(self.group);
        }
        command
    }
}
