//! Delivery of CSV files over SFTP.

mod account;
mod connect;
mod format;
mod host_key;
mod session;
mod trouble;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_config::{Delivery, Retry};
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_http_client::Backoff;
use duebridge_secrets::{LoaderSecret, Redactor, SecretError};

use account::Account;
pub use format::CsvFormat;
use session::Session;
use trouble::Trouble;

/// For connecting and signing in, and for each answer after that.
const PATIENCE: Duration = Duration::from_secs(60);

/// Puts each batch into a folder as `<sequence>-<object>-<key>.csv`. Do not send from an async worker thread.
pub(crate) struct SftpTarget {
    url: String,
    account: Account,
    redactor: Redactor,
    retry: Retry,
    clock: Arc<dyn Clock>,
    /// Kept between batches, since servers limit how often one may sign in.
    session: Mutex<Option<Session>>,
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
            redactor: secret.redactor(),
            retry: *retry,
            clock,
            session: Mutex::new(None),
        })
    }

    /// Signs in, then writes, renames and removes a file in the folder. The error names cause and remedy.
    fn check(&self) -> Result<(), String> {
        let stem = format!("{}duebridge-check-{:08x}", self.account.folder, fastrand::u32(..));
        self.with_retries(|session| session.rehearse(&stem))
    }

    fn with_retries(&self, work: impl Fn(&mut Session) -> Result<(), Trouble>) -> Result<(), String> {
        let mut kept = self.session.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // That the server has closed an old connection is normal, and costs no attempt.
        if let Some(mut session) = kept.take() {
            if !session.is_fresh() {
                session.close();
            } else if work(&mut session).is_ok() {
                *kept = Some(session);
                return Ok(());
            }
        }
        let mut backoff = Backoff::new(&self.retry, &*self.clock);
        loop {
            match Session::open(&self.account).and_then(|mut session| work(&mut session).map(|()| session)) {
                Ok(session) => {
                    *kept = Some(session);
                    return Ok(());
                }
                Err(trouble) if trouble.is_passing && backoff.again(None) => {}
                Err(trouble) => return Err(self.describe(&trouble, backoff.attempts())),
            }
        }
    }

    fn describe(&self, trouble: &Trouble, attempts: u32) -> String {
        let tried = if attempts > 1 { format!(" (after {attempts} attempts)") } else { String::new() };
        let cause = self.redactor.excerpt(&trouble.cause, 400);
        format!("the SFTP server at {} {cause}{tried}. {}", self.url, trouble.remedy)
    }
}

impl Target for SftpTarget {
    /// A batch of no rows is a [check](Self::check).
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let outcome = if batch.rows == 0 {
            self.check()
        } else {
            // Twenty digits hold any sequence, so names always sort in delivery order.
            let stem =
                format!("{}{:020}-{}-{}", self.account.folder, batch.sequence, batch.object, batch.key);
            self.with_retries(|session| session.deliver(&stem, batch.body))
        };
        match outcome {
            Ok(()) => Answer::Counted { accepted: batch.rows, rejected: Vec::new() },
            Err(error) => Answer::Unanswered { error },
        }
    }
}

impl Drop for SftpTarget {
    fn drop(&mut self) {
        // Closing blocks, which panics on an async worker; and the last owner may be one.
        if let Some(session) = self.session.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take() {
            let _ = std::thread::spawn(|| session.close()).join();
        }
    }
}
