//! A data folder that can run out of space: a small tmpfs where mounting is allowed, else a file-size limit.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub struct Disk {
    folder: PathBuf,
    mounted: bool,
    /// The bytes that are left, while it is nearly full.
    room: Option<u64>,
}

impl Disk {
    pub fn at(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=48m", "tmpfs"]).arg(&folder).stderr(Stdio::null());
        let mounted = std::env::var_os("DUEBRIDGE_TEST_NO_MOUNT").is_none()
            && mount.status().is_ok_and(|status| status.success());
        // Past the test harness, which would swallow it.
        let kind = if mounted { "a small tmpfs" } else { "a file-size limit" };
        std::io::stderr().write_all(format!("the full disk is {kind}\n").as_bytes()).unwrap();
        Self { folder, mounted, room: None }
    }

    pub fn fill(&mut self, room: u64) {
        self.room = Some(room);
        if self.mounted {
            let mut ballast = File::create(self.folder.join("ballast")).unwrap();
            while ballast.write_all(&[0; 1 << 16]).is_ok() {}
            ballast.set_len(ballast.metadata().unwrap().len() - room).unwrap();
        }
    }

    /// Says whether a process that is running gets the room too. A limit ends only with its process.
    pub fn free(&mut self) -> bool {
        self.room = None;
        if self.mounted {
            fs::remove_file(self.folder.join("ballast")).unwrap();
        }
        self.mounted
    }

    /// The command, as it must be started to feel this disk.
    pub fn confine(&self, command: Command) -> Command {
        let Some(room) = self.room.filter(|_| !self.mounted) else { return command };
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"trap '' XFSZ; ulimit -f {}; exec "$0" "$@""#, room / 512)]);
        shell.arg(command.get_program()).args(command.get_args()).env_clear();
        command.get_current_dir().map(|folder| shell.current_dir(folder));
        shell
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.mounted {
            let _ = Command::new("umount").arg(&self.folder).status();
        }
    }
}

#[track_caller]
pub fn assert_names_the_disk(text: &str) {
    assert!(["disk", "space"].iter().any(|word| text.contains(word)) && !text.contains("panicked"), "{text}");
}
