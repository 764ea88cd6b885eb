//! Fetches a service's `$metadata` the way a handler's runs reach SAP.

use std::path::Path;
use std::sync::Arc;

use duebridge_clock::SystemClock;
use duebridge_config::DesiredState;
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_secrets::{LocalSecrets, SapSecret};
use duebridge_source_odata::{Client, EntityQuery, Metadata, Paging, Version};

use crate::exit::{Failure, Outcome};

pub(super) fn metadata(config: &Path, secrets: Option<&Path>, service: &str) -> Outcome<Metadata> {
    if !service.starts_with('/') || service.contains("..") || service.contains(['?', '#', '$']) {
        return Err(Failure::usage(
            "--service must be a path below `sap.base_url`, such as /sap/opu/odata/sap/API_BUSINESS_PARTNER, \
             without a host or `$metadata`",
        ));
    }
    let name = config.display();
    let bytes = std::fs::read(config)
        .map_err(|error| Failure::usage(format!("cannot read --config {name}: {error}")))?;
    let handler = DesiredState::parse(&bytes).map_err(|error| Failure::usage(format!("{name}: {error}")))?;
    let secret =
        SapSecret::load(&LocalSecrets::new(secrets), &handler.secrets.sap).map_err(Failure::usage)?;
    let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::DATA));
    let sap = Client::new(&handler.sap, &handler.retry, secret, transport, Arc::new(SystemClock))
        .map_err(Failure::usage)?;
    // The request depends on nothing but the path.
    let query = EntityQuery {
        service: service.to_owned(),
        version: Version::V4,
        set: String::new(),
        fields: Vec::new(),
        key: Vec::new(),
        paging: Paging::Key,
        group: 0,
    };
    sap.metadata(&query).map_err(Failure::failed)
}
