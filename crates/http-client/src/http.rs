use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::Clock;
use flate2::bufread::MultiGzDecoder;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, http};

use crate::connector::TlsConnector;
use crate::proxy::Proxies;
use crate::tls::explain_tls;
use crate::{Method, Request, Response, Tls, Transport, TransportError};

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub connect: Duration,
    /// From the first byte sent to the last received.
    pub call: Duration,
    /// Holds for a reply as it arrives and as it is unpacked.
    pub reply_bytes: usize,
}

impl Limits {
    /// For SAP and AWS.
    pub const DATA: Self =
        Self { connect: Duration::from_secs(20), call: Duration::from_secs(180), reply_bytes: 64 << 20 };
    /// For the Loader, whose reply says a little about each of at most 5,000 rows.
    pub const LOADER: Self = Self { reply_bytes: 16 << 20, ..Self::DATA };
    /// For the control plane, whose outage must not hold up a run.
    pub const CONTROL: Self =
        Self { connect: Duration::from_secs(3), call: Duration::from_secs(10), reply_bytes: 8 << 20 };
}

/// HTTP/1.1 over real sockets, with connections kept open between calls.
pub struct HttpTransport {
    agent: Agent,
    proxies: Proxies,
    limits: Limits,
    clock: Option<Arc<dyn Clock>>,
}

impl HttpTransport {
    pub fn new(tls: &Tls, limits: Limits) -> Self {
        Self::with_variables(tls, limits, |name| std::env::var(name).ok())
    }

    /// Takes the proxy variables from `variable` instead of the environment.
    pub fn with_variables(tls: &Tls, limits: Limits, variable: impl Fn(&str) -> Option<String>) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            // DynamoDB is called from eight threads at once.
            .max_idle_connections_per_host(8)
            .output_buffer_size(512 << 10)
            .user_agent(concat!("duebridge/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(limits.connect))
            .timeout_global(Some(limits.call))
            .build();
        let connector =
            ().chain(ConnectProxyConnector::default())
                .chain(TcpConnector::default())
                .chain(TlsConnector(tls.config().into()));
        let agent = Agent::with_parts(config, connector, DefaultResolver::default());
        Self { agent, proxies: Proxies::from_variables(variable), limits, clock: None }
    }

    /// Also ends every call when this clock has [no time left](Clock::time_left).
    pub fn within(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    fn time_left(&self) -> Duration {
        self.clock.as_ref().and_then(|clock| clock.time_left()).unwrap_or(Duration::MAX)
    }

    fn read(&self, reader: impl Read, expected: usize) -> Result<Vec<u8>, TransportError> {
        let limit = self.limits.reply_bytes;
        let mut bytes = Vec::with_capacity(expected.min(limit));
        reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            match self.explain(error.into()) {
                TransportError::Transient(cause) => {
                    TransportError::Transient(format!("the reply was cut off: {cause}"))
                }
                other => other,
            }
        })?;
        if bytes.len() > limit {
            return Err(TransportError::TooLarge(format!("the reply is larger than {limit} bytes")));
        }
        Ok(bytes)
    }

    fn explain(&self, error: ureq::Error) -> TransportError {
        use TransportError::{Permanent, TimedOut, Transient};
        match error {
            ureq::Error::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => {
                Transient(format!("no connection within {:?}", self.limits.connect))
            }
            ureq::Error::Timeout(_) if self.time_left() < Duration::from_secs(1) => {
                TimedOut(OUT_OF_TIME.into())
            }
            ureq::Error::Timeout(_) => TimedOut(format!("no whole reply within {:?}", self.limits.call)),
            ureq::Error::Io(error) => explain_io(&error),
            // Their own texts quote the URL.
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Permanent(MALFORMED.into()),
            ureq::Error::LargeResponseHeader(..) => Permanent(error.to_string()),
            other => Transient(other.to_string()),
        }
    }
}

const OUT_OF_TIME: &str = "no whole reply in the time that the step had left";
const MALFORMED: &str = "the address or a header holds a character that HTTP does not allow";

impl Transport for HttpTransport {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let method = match request.method {
            Method::Get => http::Method::GET,
            Method::Post => http::Method::POST,
            Method::Put => http::Method::PUT,
            Method::Patch => http::Method::PATCH,
            Method::Delete => http::Method::DELETE,
        };
        let mut builder = http::Request::builder().method(method).uri(request.url);
        for (name, value) in request.headers {
            builder = builder.header(*name, *value);
        }
        let head = builder.body(()).map_err(|_| TransportError::Permanent(MALFORMED.into()))?;
        let proxy = self.proxies.to(head.uri())?;
        let time = self.limits.call.min(self.time_left());
        if time.is_zero() {
            return Err(TransportError::TimedOut(OUT_OF_TIME.into()));
        }
        let head = self.agent.configure_request(head).proxy(proxy).timeout_global(Some(time)).build();
        let reply = match (request.method, request.body) {
            (Method::Get | Method::Delete, []) => self.agent.run(head),
            (_, body) => self.agent.run(head.map(|()| body)),
        };
        let (head, body) = reply.map_err(|error| self.explain(error))?.into_parts();

        let expected = body.content_length().unwrap_or(0) as usize;
        let mut body = self.read(body.into_reader(), expected)?;
        let mut gzip = None;
        let encoding = head.headers.get(http::header::CONTENT_ENCODING);
        if encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) && !body.is_empty() {
            let unpacked = match unpack_at_once(&body, self.limits.reply_bytes) {
                Some(unpacked) => unpacked,
                None => self.read(MultiGzDecoder::new(&body[..]), body.len())?,
            };
            gzip = Some(std::mem::replace(&mut body, unpacked));
        }
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers =
            head.headers.iter().map(|(name, value)| (name.as_str().to_owned(), text(value))).collect();
        Ok(Response { status: head.status.as_u16(), headers, body, gzip })
    }
}

/// For the usual reply, which is one sound gzip member. This takes half the time of unpacking a stream.
fn unpack_at_once(gzip: &[u8], limit: usize) -> Option<Vec<u8>> {
    let trailer = gzip.last_chunk()?;
    let size = Some(u32::from_le_bytes(*trailer) as usize).filter(|size| *size <= limit)?;
    // The library ignores whatever follows the first member. A member ends in its size, so if that stands nowhere
    // but at the very end, nothing follows.
    let ends_early = memchr::memmem::find(&gzip[..gzip.len() - 1], trailer).is_some();
    let mut bytes = (!ends_early).then(|| vec![0; size])?;
    let length = libdeflater::Decompressor::new().gzip_decompress(gzip, &mut bytes).ok()?;
    (length == size).then_some(bytes)
}

fn explain_io(error: &io::Error) -> TransportError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(tls) => explain_tls(tls),
        None => TransportError::Transient(error.to_string()),
    }
}
