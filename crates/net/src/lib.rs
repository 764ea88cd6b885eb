//! Outgoing HTTP: secrets, TLS, retries, and the Loader's and the control plane's APIs.

mod backoff;
mod control;
mod http;
mod loader;
mod proxy;
mod redactor;
mod resolver;
mod secrets;
mod tls;
mod transport;

pub use backoff::Backoff;
pub use control::{ControlClient, ControlError};
pub use http::{HttpTransport, Limits};
pub use loader::{ApiFormat, ApiTarget};
pub use proxy::is_loopback;
pub use redactor::Redactor;
pub use secrecy::{ExposeSecret, SecretString};
pub use secrets::{
    LoaderSecret, LocalSecrets, Logon, Origin, SapSecret, SecretError, SecretSource, TokenSecret,
    basic_credentials,
};
pub use tls::Tls;
pub use transport::{Method, Request, Response, Transport, TransportError, URL_ESCAPED};
