//! Carries the SDK's requests over the HTTP client that the rest of Duebridge uses.
//!
//! The SDK's own client does not read `AWS_CA_BUNDLE`, and follows the proxy variables only when it is built with
//! aws-lc. This way AWS is reached by the same rules as SAP and the Loader.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use duebridge_http_client::{Limits, Method, Request, Transport, TransportError};

/// Twice what SAP may send as one page.
const REPLY_BYTES: usize = 128 << 20;

/// The SDK asks for a connector at every call. `transport` is called once for each pair of time-outs that it
/// asks for, so connections stay open between calls.
pub(crate) fn http_client(
    transport: impl Fn(Limits) -> Arc<dyn Transport> + Send + Sync + 'static,
) -> SharedHttpClient {
    let connectors = Mutex::new(BTreeMap::new());
    http_client_fn(move |settings, _| {
        let connect = settings.connect_timeout().unwrap_or(Limits::DATA.connect);
        let call = settings.read_timeout().unwrap_or(Limits::DATA.call);
        let limits = Limits { connect, call, reply_bytes: REPLY_BYTES };
        let mut connectors = connectors.lock().unwrap_or_else(PoisonError::into_inner);
        let connector = connectors.entry((connect, call));
        connector.or_insert_with(|| SharedHttpConnector::new(Connector(transport(limits)))).clone()
    })
}

struct Connector(Arc<dyn Transport>);

impl fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.0.clone();
        HttpConnectorFuture::new(async move {
            let exchanged = tokio::task::spawn_blocking(move || exchange(&*transport, &request)).await;
            exchanged.unwrap_or_else(|ended| std::panic::resume_unwind(ended.into_panic()))
        })
    }
}

fn exchange(transport: &dyn Transport, request: &HttpRequest) -> Result<HttpResponse, ConnectorError> {
    let method = match request.method() {
        "GET" => Method::Get,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "DELETE" => Method::Delete,
        other => return Err(ConnectorError::user(format!("the method {other} is not supported").into())),
    };
    let body = request.body().bytes().ok_or_else(|| ConnectorError::user("the body is a stream".into()))?;
    let headers: Vec<_> = request.headers().iter().collect();
    let reply = transport.call(&Request { method, url: request.uri(), headers: &headers, body });
    let reply = reply.map_err(|error| match error {
        TransportError::Transient(_) => ConnectorError::io(error.into()),
        TransportError::TimedOut(_) => ConnectorError::timeout(error.into()),
        TransportError::TooLarge(_) | TransportError::Permanent(_) => {
            ConnectorError::other(error.into(), None)
        }
    })?;
    let status = reply.status.try_into().map_err(|error| ConnectorError::other(Box::new(error), None))?;
    // The SDK checks the length and the checksum of the bytes as they came.
    let mut response = HttpResponse::new(status, reply.gzip.unwrap_or(reply.body).into());
    for (name, value) in reply.headers {
        let appended = response.headers_mut().try_append(name, value);
        appended.map_err(|error| ConnectorError::other(Box::new(error), None))?;
    }
    Ok(response)
}
