//! Outgoing HTTP: TLS, proxies, limits and retries.

mod backoff;
mod connector;
mod http;
mod proxy;
mod tls;
mod transport;

pub use backoff::{Backoff, retry_after};
pub use http::{HttpTransport, Limits};
pub use proxy::is_loopback;
pub use tls::Tls;
pub use transport::{Method, Request, Response, Transport, TransportError, URL_ESCAPED};
