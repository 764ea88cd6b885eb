//! One connection, used from blocking code.

use std::time::{Duration, Instant};

use russh::Disconnect;
use russh::client::Handle;
use russh_sftp::client::SftpSession;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::account::Account;
use super::connect::{HostCheck, TIMEOUT, connect};
use super::error::UploadError;
use super::folder::Folder;

/// Firewalls drop a quiet connection without a word, and finding that out takes long.
const MAX_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    sftp: SftpSession,
    ssh: Handle<HostCheck>,
    /// Runs only inside our calls. Dropping it ends the connection, whatever state that is in.
    runtime: Runtime,
    last_used: Instant,
}

impl Connection {
    pub fn open(account: &Account) -> Result<Self, UploadError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(UploadError::no_answer)?;
        let connected = runtime.block_on(async { timeout(TIMEOUT, connect(account)).await });
        let (ssh, sftp) = connected.map_err(|_| UploadError::no_answer("connecting timed out"))??;
        Ok(Self { sftp, ssh, runtime, last_used: Instant::now() })
    }

    pub fn is_fresh(&self) -> bool {
        self.last_used.elapsed() < MAX_IDLE
    }

    pub fn run(
        &mut self,
        work: impl AsyncFn(Folder<'_>) -> Result<(), UploadError>,
    ) -> Result<(), UploadError> {
        self.runtime.block_on(work(Folder(&self.sftp)))?;
        self.last_used = Instant::now();
        Ok(())
    }

    /// Says goodbye, which keeps a broken connection out of the server's log.
    pub fn close(self) {
        let goodbye = async {
            let _ = self.ssh.disconnect(Disconnect::ByApplication, "", "en").await;
            let _ = self.ssh.await;
        };
        let _ = self.runtime.block_on(async { timeout(Duration::from_secs(1), goodbye).await });
    }
}
