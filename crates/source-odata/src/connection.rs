use std::borrow::Cow;
use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_config::{Retry, Sap};
use duebridge_http_client::{Backoff, Method, Request, Response, Transport};
use duebridge_secrets::{ExposeSecret, SapSecret};

use crate::auth::Credentials;
use crate::failure::{Reaction, RequestFailure};
use crate::metadata::MetadataError;
use crate::pace::{PageSizes, RateCap};
use crate::query::{Address, Ask, Condition, MAX_URL};
use crate::rows::RowsError;
use crate::{EntityQuery, Error, ErrorKind, Metadata, Rows, Version};

/// Makes single requests to one SAP system, with logon, retries and the rate cap.
pub(crate) struct Connection {
    pub(crate) address: Address,
    credentials: Credentials,
    retry: Retry,
    rate: RateCap,
    pub(crate) sizes: PageSizes,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
}

/// The answer to one request for rows.
pub(crate) struct Reply {
    pub(crate) rows: Rows,
    /// It has a next link, or as many rows as the server is known to give at once.
    pub(crate) full: bool,
}

impl Connection {
    pub(crate) fn new(
        sap: &Sap,
        retry: &Retry,
        secret: SapSecret,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Error> {
        Ok(Self {
            address: Address {
                base: sap.base_url.trim_end_matches('/').to_owned(),
                client: sap.client.clone(),
            },
            credentials: Credentials::new(secret, &sap.base_url)?,
            retry: *retry,
            rate: RateCap::new(sap.max_requests_per_second),
            sizes: PageSizes::new(sap.page_size),
            transport,
            clock,
        })
    }

    pub(crate) fn metadata(&self, source: &EntityQuery) -> Result<Metadata, Error> {
        let url = self.address.metadata(source);
        let read = |reply: &mut Response| {
            Metadata::read(&reply.body).map_err(|error| match error {
                MetadataError::Foreign => RequestFailure::of_reply(reply, &self.credentials.redactor()),
                MetadataError::Broken => RequestFailure { next: Reaction::Wait, ..Error::from(error).into() },
                other => Error::from(other).into(),
            })
        };
        self.get("application/xml", &mut None, |_| url.clone(), read)
            .map_err(|error| error.during(&self.address.path(source, "$metadata")))
    }

    pub(crate) fn redact<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        self.credentials.redactor().bytes(body)
    }

    pub(crate) fn has_room(&self, source: &EntityQuery, condition: &Condition) -> bool {
        // The margin is for a server's skip token.
        let ask = Ask::Rows { condition, sorted: true, skip: u64::MAX, top: true };
        self.address.rows(source, ask, usize::MAX).len() + 200 <= MAX_URL
    }

    pub(crate) fn rows(&self, source: &EntityQuery, ask: Ask<'_>) -> Result<Reply, Error> {
        let accept = match source.version {
            Version::V2 => "application/json",
            Version::V4 => "application/json;IEEE754Compatible=true",
        };
        let read = |reply: &mut Response| {
            let rows = Rows::read(std::mem::take(&mut reply.body), &source.fields);
            rows.map(|rows| rows.with_gzip(reply.gzip.take())).map_err(|(error, body)| {
                reply.body = body;
                match error {
                    RowsError::Foreign => RequestFailure::of_reply(reply, &self.credentials.redactor()),
                    RowsError::Broken { .. } => {
                        RequestFailure { next: Reaction::Wait, ..Error::from(error).into() }
                    }
                    other => Error::from(other).into(),
                }
            })
        };
        let mut size = Some(self.sizes.size(source));
        let rows = self.get(accept, &mut size, |size| self.address.rows(source, ask, size), read)?;
        let size = size.unwrap_or_default();
        self.sizes.worked(source, size);
        let full = rows.link().is_some() || rows.len() >= size || self.sizes.is_cap(source, rows.len());
        Ok(Reply { rows, full })
    }

    /// Asks until `read` takes a reply. `page_size` ends as the size that worked.
    fn get<T>(
        &self,
        accept: &str,
        page_size: &mut Option<usize>,
        url: impl Fn(usize) -> String,
        read: impl Fn(&mut Response) -> Result<T, RequestFailure>,
    ) -> Result<T, Error> {
        let mut backoff = Backoff::new(&self.retry, &*self.clock);
        let mut renewed = false;
        loop {
            let mut last_reply = None;
            let url = url(page_size.unwrap_or_default());
            let failure = match self.attempt(&url, accept, *page_size, &mut last_reply) {
                Ok(mut reply) => {
                    let result = match reply.status {
                        401 if !std::mem::replace(&mut renewed, true) && self.credentials.forget_token() => {
                            continue;
                        }
                        200 => read(&mut reply),
                        _ => Err(RequestFailure::of_reply(&reply, &self.credentials.redactor())),
                    };
                    last_reply = Some(reply);
                    match result {
                        Ok(value) => return Ok(value),
                        Err(failure) => failure,
                    }
                }
                Err(failure) => failure,
            };
            let shrinks = matches!(failure.next, Reaction::Shrink | Reaction::ShrinkAndWait);
            if let Some(size) = page_size.as_mut().filter(|size| shrinks && **size > 1) {
                *size /= 2;
                tracing::info!(page_size = *size, "SAP needs a smaller page");
                if failure.next == Reaction::Shrink {
                    continue;
                }
            }
            let permanent = failure.next == Reaction::Stop || failure.kind == ErrorKind::TooLarge;
            if permanent || !backoff.again(last_reply.as_ref()) {
                return Err(failure.into_error(backoff.attempts()));
            }
            renewed = false;
        }
    }

    fn attempt(
        &self,
        url: &str,
        accept: &str,
        page_size: Option<usize>,
        last_reply: &mut Option<Response>,
    ) -> Result<Response, RequestFailure> {
        let authorization = self.credentials.authorization(&*self.transport, self.clock.now(), last_reply)?;
        let prefer = page_size.map(|size| format!("odata.maxpagesize={size}"));
        let mut headers = vec![("Accept", accept), ("Accept-Encoding", "gzip")];
        headers.extend(prefer.as_deref().map(|prefer| ("Prefer", prefer)));
        headers.extend(self.credentials.api_key().map(|key| ("APIKey", key)));
        headers.extend(authorization.as_ref().map(|header| ("Authorization", header.expose_secret())));
        self.rate.wait(&*self.clock);
        self.transport
            .call(&Request { method: Method::Get, url, headers: &headers, body: &[] })
            .map_err(|error| RequestFailure::of_transport(&error, &self.credentials.redactor()))
    }
}
