//! From the `delivery` settings to a format and a target.

use std::sync::Arc;

use duebridge_net::{ApiFormat, ApiTarget, HttpTransport, Limits, LoaderSecret, SecretError};
use duebridge_ports::{Clock, Format, Target};
use duebridge_protocol::{Delivery, DeliveryMethod, Retry};

use crate::CsvFormat;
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
            let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::DATA));
            Arc::new(ApiTarget::new(delivery, retry, secret, transport, clock)?)
        }
        DeliveryMethod::Sftp => Arc::new(SftpTarget::new(delivery, retry, &secret, clock)?),
    };
    Ok((format(delivery), target))
}
