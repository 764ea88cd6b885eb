//! What is done in the server's folder. A drop box may deny `stat` and `remove`, so neither is relied on.

use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use tokio::io::AsyncWriteExt;

use super::error::{UploadError, is_denial};

pub(super) struct Folder<'a>(pub &'a SftpSession);

impl Folder<'_> {
    /// Leaves `<stem>.csv`. Every attempt uses the same names, so a retry adds no file.
    pub async fn deliver(&self, stem: &str, body: &[u8], directly: bool) -> Result<(), UploadError> {
        let csv = format!("{stem}.csv");
        if self.size(&csv).await? == Some(body.len() as u64) {
            // An earlier attempt got through, and only its answer was lost.
            return Ok(());
        }
        if directly {
            return self.upload(&csv, body).await;
        }
        let part = format!("{stem}.part");
        self.upload(&part, body).await?;
        match self.0.rename(&part, &csv).await {
            // Most servers do not rename onto a file, and an earlier attempt may have left one.
            Err(error @ SftpError::Status(_)) if !is_denial(&error) => match self.0.remove_file(&csv).await {
                Ok(()) => {
                    self.0.rename(part, csv).await.map_err(|error| UploadError::of_step("rename", error))
                }
                Err(denial) if is_denial(&denial) => Err(UploadError::of_step("remove", denial)),
                Err(_) => Err(error.into()),
            },
            renamed => renamed.map_err(|error| UploadError::of_step("rename", error)),
        }
    }

    /// Takes the steps that every delivery needs, under names that no reader picks up.
    pub async fn rehearse(&self, stem: &str, directly: bool) -> Result<(), UploadError> {
        let first = format!("{stem}.part");
        let second = format!("{stem}-renamed.part");
        self.upload(&first, b"A test of this folder. It can be deleted.\n").await?;
        let renamed = if directly { Ok(()) } else { self.0.rename(&first, &second).await };
        let left = if directly || renamed.is_err() { first } else { second };
        if self.0.remove_file(&left).await.is_err() {
            tracing::warn!(file = left, "the SFTP server denies `remove`, so the test file stays there");
        }
        renamed.map_err(|error| UploadError::of_step("rename", error))
    }

    async fn upload(&self, path: &str, body: &[u8]) -> Result<(), UploadError> {
        let mut file = self.0.create(path).await?;
        file.write_all(body).await.map_err(UploadError::not_stored)?;
        // This waits until the server has confirmed every write, and has it sync the file if it can.
        file.flush().await.map_err(UploadError::not_stored)?;
        file.close().await.map_err(UploadError::not_stored)?;
        match self.size(path).await? {
            Some(stored) if stored != body.len() as u64 => {
                Err(UploadError::not_stored(format!("it has {stored} of {} bytes", body.len())))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the file is missing or the server does not tell. Servers differ in the status for either.
    async fn size(&self, path: &str) -> Result<Option<u64>, UploadError> {
        match self.0.metadata(path).await {
            Ok(metadata) => Ok(metadata.size),
            Err(SftpError::Status(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
