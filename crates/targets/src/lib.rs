//! Where rows go: a Loader's API, or files on an SFTP server. Each has one folder.

mod api;
mod sftp;

use std::sync::Arc;

pub use crate::api::{ApiFormat, ApiTarget};
use duebridge_clock::Clock;
use duebridge_config::{Delivery, DeliveryMethod, Retry};
use duebridge_engine::target::{Format, Target};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::{LoaderSecret, SecretError};

pub use crate::sftp::CsvFormat;
use crate::sftp::SftpTarget;

type FormatAndTarget = (Arc<dyn Format>, Arc<dyn Target>);

/// The format alone, which needs no secret.
pub fn format(delivery: &Delivery) -> Arc<dyn Format> {
    match delivery.method {
        DeliveryMethod::Api => Arc::new(ApiFormat::new(&delivery.api)),
        DeliveryMethod::Sftp => Arc::new(CsvFormat::new(&delivery.csv)),
    }
}

/// Connects to nothing yet. With either method, sending a batch of no rows tests the way and leaves nothing.
pub fn delivery(
    delivery: &Delivery,
    retry: &Retry,
    secret: LoaderSecret,
    clock: Arc<dyn Clock>,
) -> Result<FormatAndTarget, SecretError> {
    let target: Arc<dyn Target> = match delivery.method {
        DeliveryMethod::Api => {
            let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::LOADER).within(clock.clone()));
            Arc::new(ApiTarget::new(delivery, retry, secret, transport, clock)?)
        }
        DeliveryMethod::Sftp => Arc::new(SftpTarget::new(delivery, retry, &secret, clock)?),
    };
    Ok((format(delivery), target))
}
