//! One connection, used from blocking code, and what is done over it.

use std::time::{Duration, Instant};

use russh::Disconnect;
use russh::client::Handle;
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::account::Account;
use super::connect::{HostCheck, TIMEOUT, connect};
use super::error::UploadError;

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

    /// Leaves `<stem>.csv`, whole. Every attempt uses the same two names, so a retry adds no file.
    pub fn deliver(&mut self, stem: &str, body: &[u8]) -> Result<(), UploadError> {
        let (part, csv) = (format!("{stem}.part"), format!("{stem}.csv"));
        self.runtime.block_on(async {
            let present = self.size(&csv).await?;
            if present == Some(body.len() as u64) {
                // An earlier attempt got through, and only its answer was lost.
                return Ok(());
            }
            self.upload(&part, body).await?;
            if present.is_some() {
                self.sftp.remove_file(&csv).await?;
            }
            Ok::<(), UploadError>(self.sftp.rename(part, csv).await?)
        })?;
        self.last_used = Instant::now();
        Ok(())
    }

    /// Takes every step of a delivery, under names that no reader picks up.
    pub fn rehearse(&mut self, stem: &str) -> Result<(), UploadError> {
        let (first, second) = (format!("{stem}.part"), format!("{stem}-renamed.part"));
        self.runtime.block_on(async {
            self.upload(&first, b"A test of this folder. It can be deleted.\n").await?;
            let renamed = self.sftp.rename(&first, &second).await;
            let removed = self.sftp.remove_file(if renamed.is_ok() { second } else { first }).await;
            Ok(renamed.and(removed)?)
        })
    }

    async fn upload(&self, path: &str, body: &[u8]) -> Result<(), UploadError> {
        let mut file = self.sftp.create(path).await?;
        file.write_all(body).await.map_err(UploadError::not_stored)?;
        // This waits for every write, and has the server sync the file if it can.
        file.flush().await.map_err(UploadError::not_stored)?;
        file.close().await.map_err(UploadError::not_stored)?;
        let stored = self.sftp.metadata(path).await?.len();
        if stored != body.len() as u64 {
            return Err(UploadError::not_stored(format!("it has {stored} of {} bytes", body.len())));
        }
        Ok(())
    }

    /// Servers differ in the status that they give for a missing file.
    async fn size(&self, path: &str) -> Result<Option<u64>, UploadError> {
        match self.sftp.metadata(path).await {
            Ok(metadata) => Ok(Some(metadata.len())),
            Err(SftpError::Status(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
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
