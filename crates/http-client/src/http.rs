use std::io::{self, Read};
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use ureq::http::{self, Uri};
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Proxy, ProxyProtocol};

use crate::proxy::Proxies;
use crate::resolver::Remembering;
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
    /// For SAP and the Loader.
    pub const DATA: Self =
        Self { connect: Duration::from_secs(20), call: Duration::from_secs(180), reply_bytes: 64 << 20 };
    /// For the control plane, whose outage must not hold up a run.
    pub const CONTROL: Self =
        Self { connect: Duration::from_secs(3), call: Duration::from_secs(10), reply_bytes: 8 << 20 };
}

/// HTTP/1.1 over real sockets, with connections kept open between calls.
pub struct HttpTransport {
    direct: Agent,
    /// `None` if the scheme's proxy variable is unusable, which matters only to a call that needs it.
    http: Option<Agent>,
    https: Option<Agent>,
    proxies: Proxies,
    limits: Limits,
}

impl HttpTransport {
    pub fn new(tls: &Tls, limits: Limits) -> Self {
        Self::with_variables(tls, limits, |name| std::env::var(name).ok())
    }

    /// Takes the proxy variables from `variable` instead of the environment.
    pub fn with_variables(tls: &Tls, limits: Limits, variable: impl Fn(&str) -> Option<String>) -> Self {
        let agent = |proxy: Option<Proxy>| {
            let config = Agent::config_builder()
                .proxy(proxy)
                .tls_config(tls.config())
                .http_status_as_error(false)
                .max_redirects(0)
                // DynamoDB is called from eight threads at once.
                .max_idle_connections_per_host(8)
                .output_buffer_size(512 << 10)
                .user_agent(concat!("duebridge/", env!("CARGO_PKG_VERSION")))
                .timeout_connect(Some(limits.connect))
                .timeout_global(Some(limits.call))
                .build();
            Agent::with_parts(config, DefaultConnector::default(), Remembering::default())
        };
        let direct = agent(None);
        let through = |address: &Option<String>| match address {
            None => Some(direct.clone()),
            Some(address) => Proxy::new(address.trim())
                .ok()
                .filter(|proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https))
                .map(|proxy| agent(Some(proxy))),
        };
        let proxies = Proxies::from_variables(variable);
        Self { http: through(&proxies.http), https: through(&proxies.https), direct, proxies, limits }
    }

    fn agent(&self, uri: &Uri) -> Result<&Agent, TransportError> {
        let (agent, port, variable) = match uri.scheme_str() {
            Some("https") => (&self.https, 443, "HTTPS_PROXY"),
            _ => (&self.http, 80, "HTTP_PROXY"),
        };
        if self.proxies.bypasses(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(port)) {
            return Ok(&self.direct);
        }
        agent.as_ref().ok_or_else(|| {
            TransportError::Lasting(format!("{variable} or ALL_PROXY is not of the form http://host:port"))
        })
    }

    fn read(&self, reader: impl Read, expected: usize) -> Result<Vec<u8>, TransportError> {
        let limit = self.limits.reply_bytes;
        let mut bytes = Vec::with_capacity(expected.min(limit));
        reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            match self.explain(error.into()) {
                TransportError::Passing(cause) => {
                    TransportError::Passing(format!("the reply was cut off: {cause}"))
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
        use TransportError::{Lasting, Passing, TimedOut};
        match error {
            ureq::Error::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => {
                Passing(format!("no connection within {:?}", self.limits.connect))
            }
            ureq::Error::Timeout(_) => TimedOut(format!("no whole reply within {:?}", self.limits.call)),
            ureq::Error::Rustls(error) => explain_tls(&error),
            ureq::Error::Io(error) => explain_io(&error),
            // Their own texts quote the URL.
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Lasting(MALFORMED.into()),
            ureq::Error::Tls(_) | ureq::Error::LargeResponseHeader(..) => Lasting(error.to_string()),
            other => Passing(other.to_string()),
        }
    }
}

const MALFORMED: &str = "the address or a header holds a character that HTTP does not allow";

impl Transport for HttpTransport {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let method = match request.method {
            Method::Get => http::Method::GET,
            Method::Post => http::Method::POST,
            Method::Put => http::Method::PUT,
            Method::Delete => http::Method::DELETE,
        };
        let mut builder = http::Request::builder().method(method).uri(request.url);
        for (name, value) in request.headers {
            builder = builder.header(*name, *value);
        }
        let head = builder.body(()).map_err(|_| TransportError::Lasting(MALFORMED.into()))?;
        let agent = self.agent(head.uri())?;
        let reply = match request.method {
            Method::Get | Method::Delete => agent.run(head),
            Method::Post | Method::Put => agent.run(head.map(|()| request.body)),
        };
        let (head, body) = reply.map_err(|error| self.explain(error))?.into_parts();

        let expected = body.content_length().unwrap_or(0) as usize;
        let mut body = self.read(body.into_reader(), expected)?;
        let mut gzip = None;
        // Gateways pack unasked, drop the header or pack twice, so the bytes decide. No text starts so.
        let layers = if request.headers.contains(&Request::VERBATIM) { 0 } else { 2 };
        for _ in 0..layers {
            if let [0x1f, 0x8b, .., a, b, c, d] = body[..] {
                // The trailer's size is a hint only, and deflate packs no better than about 1,000 to 1.
                let expected = (u32::from_le_bytes([a, b, c, d]) as usize).min(body.len() * 1000);
                let unpacked = match unpack_at_once(&body, expected.min(self.limits.reply_bytes)) {
                    Some(unpacked) => unpacked,
                    None => self.read(MultiGzDecoder::new(&body[..]), expected)?,
                };
                gzip = Some(std::mem::replace(&mut body, unpacked));
            }
        }
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers =
            head.headers.iter().map(|(name, value)| (name.as_str().to_owned(), text(value))).collect();
        Ok(Response { status: head.status.as_u16(), headers, body, gzip })
    }
}

/// For the usual reply: one sound gzip member of that size. This takes half the time of unpacking a stream.
fn unpack_at_once(gzip: &[u8], size: usize) -> Option<Vec<u8>> {
    // The library ignores whatever follows the first member. A member ends in its size, so if that stands nowhere
    // but at the very end, nothing follows.
    let (_, all_but_last) = gzip.split_last()?;
    let ends_early = memchr::memmem::find(all_but_last, &u32::try_from(size).ok()?.to_le_bytes()).is_some();
    let mut bytes = (!ends_early).then(|| vec![0; size])?;
    let length = libdeflater::Decompressor::new().gzip_decompress(gzip, &mut bytes).ok()?;
    (length == size).then_some(bytes)
}

fn explain_io(error: &io::Error) -> TransportError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(tls) => explain_tls(tls),
        None => TransportError::Passing(error.to_string()),
    }
}

fn explain_tls(error: &rustls::Error) -> TransportError {
    use rustls::AlertDescription::InternalError;
    TransportError::Lasting(match error {
        rustls::Error::InvalidCertificate(_) => format!(
            "the server's certificate is not trusted ({error}); if a private authority issued it, give that \
             authority's certificate as `ca` in the secret"
        ),
        rustls::Error::AlertReceived(InternalError) | rustls::Error::DecryptError => {
            return TransportError::Passing(format!("TLS failed ({error})"));
        }
        rustls::Error::AlertReceived(_) => format!(
            "the server refused the TLS handshake ({error}); if it wants a client certificate, check \
             `client_certificate` and `client_key` in the secret"
        ),
        _ => format!("TLS failed ({error}); see that this port speaks HTTPS with TLS 1.2 or newer"),
    })
}
