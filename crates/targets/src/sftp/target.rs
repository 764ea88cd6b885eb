use std::sync::{Arc, Mutex};

use duebridge_clock::Clock;
use duebridge_config::{Delivery, Retry};
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_http_client::Backoff;
use duebridge_secrets::{LoaderSecret, Redactor, SecretError};

use super::account::Account;
use super::connection::Connection;
use super::error::UploadError;

/// Puts each batch into a folder as `<sequence>-<object>-<key>.csv`. Do not send from an async worker thread.
pub(crate) struct SftpTarget {
    url: String,
    account: Account,
    write_directly: bool,
    redactor: Redactor,
    retry: Retry,
    clock: Arc<dyn Clock>,
    /// Kept between batches, since servers limit how often one may sign in.
    connection: Mutex<Option<Connection>>,
}

impl SftpTarget {
    /// Connects to nothing yet.
    pub fn new(
        delivery: &Delivery,
        retry: &Retry,
        secret: &LoaderSecret,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, SecretError> {
        Ok(Self {
            url: delivery.url.clone(),
            account: Account::new(&delivery.url, secret)?,
            write_directly: delivery.sftp.write_directly,
            redactor: secret.redactor(),
            retry: *retry,
            clock,
            connection: Mutex::new(None),
        })
    }

    /// Signs in, then writes, renames and removes a file in the folder. The error names cause and remedy.
    fn check(&self, batch: &Batch<'_>) -> Result<(), String> {
        let stem = format!("{}duebridge-check-{:08x}", self.account.folder, fastrand::u32(..));
        self.with_retries(batch, |connection| {
            connection.run(async |folder| folder.rehearse(&stem, self.write_directly).await)
        })
    }

    fn with_retries(
        &self,
        batch: &Batch<'_>,
        work: impl Fn(&mut Connection) -> Result<(), UploadError>,
    ) -> Result<(), String> {
        let mut kept = self.connection.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // That the server has closed an old connection is normal, and costs no attempt.
        if let Some(mut connection) = kept.take() {
            if !connection.is_fresh() {
                connection.close();
            } else if work(&mut connection).is_ok() {
                *kept = Some(connection);
                return Ok(());
            }
        }
        let mut backoff = Backoff::new(&self.retry, &*self.clock).unless(batch.interrupted);
        loop {
            match Connection::open(&self.account)
                .and_then(|mut connection| work(&mut connection).map(|()| connection))
            {
                Ok(connection) => {
                    *kept = Some(connection);
                    return Ok(());
                }
                Err(error) if error.is_transient && backoff.again(None) => {}
                Err(error) => return Err(self.describe(&error, backoff.attempts())),
            }
        }
    }

    fn describe(&self, error: &UploadError, attempts: u32) -> String {
        let tried = if attempts > 1 { format!(" (after {attempts} attempts)") } else { String::new() };
        let cause = self.redactor.excerpt(&error.cause, 400);
        format!("the SFTP server at {} {cause}{tried}. {}", self.url, error.remedy)
    }
}

impl Target for SftpTarget {
    /// A batch of no rows is a [check](Self::check).
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let outcome = if batch.rows == 0 {
            self.check(batch)
        } else {
            // Twenty digits hold any sequence, so names always sort in delivery order.
            let stem =
                format!("{}{:020}-{}-{}", self.account.folder, batch.sequence, batch.object, batch.key);
            self.with_retries(batch, |connection| {
                connection.run(async |folder| folder.deliver(&stem, batch.body, self.write_directly).await)
            })
        };
        match outcome {
            Ok(()) => Answer::Accepted { accepted: batch.rows, rejected: Vec::new() },
            Err(error) => Answer::Unavailable { error },
        }
    }
}

impl Drop for SftpTarget {
    fn drop(&mut self) {
        // Closing blocks, which panics on an async worker; and the last owner may be one.
        if let Some(connection) =
            self.connection.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take()
        {
            let _ = std::thread::spawn(|| connection.close()).join();
        }
    }
}
