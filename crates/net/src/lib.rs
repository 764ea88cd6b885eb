//! Outgoing HTTP: secrets, TLS, retries and the Loader's API.

mod transport;

pub use transport::{Method, Request, Response, Transport, TransportError};
