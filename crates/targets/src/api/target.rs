use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_config::{ApiSettings, BodyForm, Delivery, HttpMethod, ReplyForm, Retry};
use duebridge_engine::target::{Answer, Batch, Patience, Target};
use duebridge_http_client::{Backoff, Method, Request, Response, Transport, TransportError, retry_after};
use duebridge_secrets::{ExposeSecret, LoaderSecret, SecretError};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::failure::{Blame, Failure};
use super::job::{self, JobState};
use super::json::{self, Unreadable};
use super::logon::LoaderLogon;
use super::reply::Replies;

const REPLY_REMEDY: &str = "Check `delivery.url`, `delivery.api.reply` and `delivery.api.names`";
const JOB_REMEDY: &str = "Say under `delivery.api.job` where the job is, on the Loader's own host and port";

pub struct ApiTarget {
    base: String,
    settings: ApiSettings,
    max_concurrent_batches: usize,
    logon: LoaderLogon,
    retry: Retry,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
}

impl ApiTarget {
    pub fn new(
        delivery: &Delivery,
        retry: &Retry,
        secret: LoaderSecret,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, SecretError> {
        Ok(Self {
            base: delivery.url.trim_end_matches('/').to_owned(),
            settings: delivery.api.clone(),
            max_concurrent_batches: delivery.max_concurrent_batches,
            logon: LoaderLogon::new(delivery, &secret)?,
            retry: *retry,
            transport,
            clock,
        })
    }

    fn url(&self, batch: &Batch<'_>) -> String {
        format!("{}{}", self.base, self.settings.route(batch.object, batch.deletes).1)
    }

    /// Makes a request until it has an answer or no attempt is left. A `GET` asks after a job.
    fn exchange(&self, batch: &Batch<'_>, request: &Request<'_>) -> Answer {
        let mut backoff = Backoff::new(&self.retry, &*self.clock).unless(batch.interrupted);
        let mut ask_first = false;
        let (mut outage, mut may_be_stored) = (None, false);
        loop {
            let result = self.call(request, ask_first);
            // A server that answers 413 and hangs up during the upload looks like a lost connection, on every
            // attempt. Asking before the upload lets its answer through.
            ask_first = !ask_first
                && request.method != Method::Get
                && matches!(result, Ok(Err(TransportError::Transient(_))));
            let (failure, reply) = match result {
                Ok(Ok(reply)) => match self.read(batch, request, &reply) {
                    Ok(answer) => return answer,
                    Err(failure) => (failure, Some(reply)),
                },
                Ok(Err(error)) => (Failure::of_transport(&error), None),
                Err(failure) => (failure, None),
            };
            may_be_stored |= failure.may_be_stored;
            let may_be_the_batch = matches!(failure.blame, Blame::MaybeBatch(_));
            let is_expected = batch.suspect && may_be_the_batch && (reply.is_some() || !ask_first);
            if !failure.is_transient || is_expected || !backoff.again(reply.as_ref()) {
                // Among outages, a server error says nothing about the batch.
                let mut failure = outage.filter(|_| may_be_the_batch).unwrap_or(failure);
                failure.may_be_stored = may_be_stored;
                // A job's address may hold a key of its own, so the batch's is shown.
                return failure.into_answer(&self.url(batch), backoff.attempts(), |text| {
                    self.logon.credentials.redactor().text(text)
                });
            }
            if failure.blame == Blame::Loader {
                outage = Some(failure);
            }
        }
    }

    /// One attempt, which a 401 repeats with a new OAuth token. The outer error is the token service's.
    fn call(
        &self,
        request: &Request<'_>,
        ask_first: bool,
    ) -> Result<Result<Response, TransportError>, Failure> {
        let attempt = || {
            let logon = self
                .logon
                .headers(&*self.transport, self.clock.now())
                .map_err(|error| Failure::of_token(&error))?;
            let own = &self.settings.headers;
            let mut headers: Vec<_> =
                logon.iter().map(|(name, value)| (*name, value.expose_secret())).collect();
            headers.extend(
                request
                    .headers
                    .iter()
                    .filter(|(name, _)| !own.keys().any(|own| own.eq_ignore_ascii_case(name))),
            );
            headers.extend(own.iter().map(|(name, value)| (name.as_str(), value.as_str())));
            if ask_first {
                // ureq reads an early answer only once the server closes.
                headers.extend([("Expect", "100-continue"), ("Connection", "close")]);
            }
            Ok(self.transport.call(&Request { headers: &headers, ..*request }))
        };
        match attempt()? {
            Ok(reply) if reply.status == 401 && self.logon.credentials.forget_token() => attempt(),
            result => Ok(result),
        }
    }

    fn read(&self, batch: &Batch<'_>, request: &Request<'_>, reply: &Response) -> Result<Answer, Failure> {
        let is_poll = request.method == Method::Get;
        let parsed = json::parse(&reply.body, batch.rows);
        let body = parsed.as_ref().unwrap_or(&Value::Null);
        let redactor = self.logon.credentials.redactor();
        let replies = Replies { settings: &self.settings, redactor: &redactor, batch };
        match reply.status {
            200..=299 => {}
            302 | 303 if is_poll => return self.pending(request.url, job::location(reply), reply),
            404 | 410 if is_poll => {
                return Err(Failure::of_reply(
                    "knows the batch's job no more",
                    "If this recurs, check `delivery.api.job`",
                ));
            }
            400 | 413 if is_poll && job::state(&self.settings.job, body) != JobState::Failed => {
                return Err(Failure::of_reply("refuses the question after the batch's job", JOB_REMEDY));
            }
            400 | 413 | 422 => {
                return Ok(replies.refusal(body, &reply.body, &format!("http_{}", reply.status)));
            }
            status => return Err(Failure::of_status(status, &self.logon.remedy)),
        }
        if parsed == Err(Unreadable::CutOff) && (is_poll || self.settings.reply != ReplyForm::Status) {
            // The same key brings the first answer again, this time perhaps whole.
            return Err(Failure::of_reply("is cut off", REPLY_REMEDY).transient());
        }

        match parsed {
            Err(Unreadable::TooLarge) => return Err(Failure::too_large()),
            Err(_) if is_poll && !reply.body.is_empty() && reply.status != 202 => {
                return Err(Failure::of_reply("is not JSON", REPLY_REMEDY));
            }
            _ => {}
        }

        let state = job::state(&self.settings.job, body);
        let named = job::address_in(&self.settings.job, &self.base, body);
        let is_pending = match state {
            JobState::Failed => false,
            JobState::Pending => true,
            JobState::Unknown if is_poll => true,
            _ => reply.status == 202 || (named.is_some() && !is_poll && state != JobState::Done),
        };
        let address = named.or_else(|| job::location(reply));
        let address = address.filter(|_| is_pending);
        let success_is_enough = self.settings.reply == ReplyForm::Status
            && !is_poll
            && address.is_none()
            && self.settings.job.address.is_none();
        if is_pending && !success_is_enough {
            return self.pending(
                request.url,
                address.or_else(|| is_poll.then(|| request.url.to_owned())),
                reply,
            );
        }

        let account = replies.account(reply.status, body, is_poll);
        if state == JobState::Failed && !matches!(account, Ok(Answer::Accepted { accepted: 0, .. })) {
            // Nobody knows which rows a failed job has kept, so all go again in smaller batches.
            return Ok(replies.refusal(body, &reply.body, "job_failed"));
        }
        account.map_err(|cause| match parsed {
            Ok(_) => Failure::of_reply(&cause, REPLY_REMEDY),
            Err(_) => Failure::of_reply("is not JSON", REPLY_REMEDY),
        })
    }

    fn pending(&self, url: &str, address: Option<String>, reply: &Response) -> Result<Answer, Failure> {
        let address = address.ok_or_else(|| {
            Failure::of_reply("says that the rows are not stored yet, and names no job", JOB_REMEDY)
        })?;
        let job = job::on_own_origin(url, &address)
            .ok_or_else(|| Failure::of_reply("names a job on another server", JOB_REMEDY))?;
        let patience = Patience {
            between_polls: self.retry.max_wait(),
            in_all: Duration::from_secs(self.settings.job.timeout_seconds.into()),
        };
        Ok(Answer::Pending { job, wait: retry_after(reply, self.clock.now()), patience })
    }
}

impl Target for ApiTarget {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let method = match self.settings.route(batch.object, batch.deletes).0 {
            HttpMethod::Post => Method::Post,
            HttpMethod::Put => Method::Put,
            HttpMethod::Patch => Method::Patch,
            HttpMethod::Delete => Method::Delete,
        };
        let key = format!("\"{}\"", batch.key);
        let kind = if self.settings.body == BodyForm::JsonLines {
            "application/x-ndjson"
        } else {
            "application/json"
        };
        let mut headers = vec![
            (self.settings.idempotency_header.as_str(), key.as_str()),
            ("Content-Type", kind),
            ("Accept", "application/json"),
        ];
        let packed = self.settings.gzip.then(|| gzip(batch.body));
        headers.extend(packed.is_some().then_some(("Content-Encoding", "gzip")));
        let body = packed.as_deref().unwrap_or(batch.body);
        self.exchange(batch, &Request { method, url: &self.url(batch), headers: &headers, body })
    }

    fn poll(&self, batch: &Batch<'_>, job: &str) -> Answer {
        // The Loader's address may have changed since the job began.
        match job::on_own_origin(&self.base, job) {
            Some(url) => self.exchange(
                batch,
                &Request {
                    method: Method::Get,
                    url: &url,
                    headers: &[("Accept", "application/json")],
                    body: &[],
                },
            ),
            None => self.send(batch),
        }
    }

    fn max_concurrent_batches(&self) -> usize {
        self.max_concurrent_batches
    }
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("memory takes it")
}
