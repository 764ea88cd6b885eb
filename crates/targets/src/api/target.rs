use std::sync::Arc;

use duebridge_clock::Clock;
use duebridge_config::{ApiSettings, Delivery, Retry};
use duebridge_engine::target::{Answer, Batch, Target};
use secrecy::{ExposeSecret, SecretString};

use super::reply::{self, Replies};
use duebridge_http_client::{Backoff, Method, Request, Response, Transport, TransportError};
use duebridge_secrets::{LoaderSecret, SecretError};

pub struct ApiTarget {
    base: String,
    settings: ApiSettings,
    credentials: SecretString,
    secret_name: String,
    replies: Replies,
    retry: Retry,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
}

/// What one attempt came to.
enum Attempt {
    Final(Answer),
    /// Stands only if no attempt is left.
    Transient(Answer),
}

impl ApiTarget {
    pub fn new(
        delivery: &Delivery,
        retry: &Retry,
        secret: LoaderSecret,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, SecretError> {
        secret.origin.permits(&delivery.url)?;
        let Some(token) = &secret.token else {
            return Err(SecretError::new(
                &secret.name,
                "lacks `token`, which the Loader's API needs. Add it",
            ));
        };
        Ok(Self {
            base: delivery.url.trim_end_matches('/').to_owned(),
            settings: delivery.api.clone(),
            credentials: format!("{}{}", delivery.api.auth_prefix, token.expose_secret()).into(),
            replies: Replies { names: delivery.api.names.clone(), redactor: secret.redactor() },
            secret_name: secret.name,
            retry: *retry,
            transport,
            clock,
        })
    }

    fn judge(&self, url: &str, result: &Result<Response, TransportError>, attempts: u32) -> Attempt {
        use Attempt::{Final, Transient};
        let tried = if attempts > 1 { format!(" (after {attempts} attempts)") } else { String::new() };
        let unanswered = |cause: String, remedy: &str| Answer::Unavailable {
            error: format!("the Loader at {url} {cause}{tried}. {remedy}"),
        };
        let unaccounted = |cause: &str| Answer::Unaccounted {
            error: format!(
                "the reply of the Loader at {url} {cause}. Check `delivery.url` and `delivery.api.names`"
            ),
        };
        let reply = match result {
            Ok(reply) => reply,
            Err(TransportError::TooLarge(_)) => return Final(unaccounted("is too large")),
            Err(error) => {
                let cause = format!("gave no answer: {}", self.replies.redactor.text(&error.to_string()));
                let answer = unanswered(cause, "Check that it is up and can be reached from here");
                return if matches!(error, TransportError::Permanent(_)) {
                    Final(answer)
                } else {
                    Transient(answer)
                };
            }
        };
        let status = |remedy: &str| unanswered(format!("answered HTTP {}", reply.status), remedy);
        match reply.status {
            200..=299 => match self.replies.counted(reply) {
                Ok(answer) => Final(answer),
                // The same key brings the first answer again, this time perhaps whole.
                Err(_) if !reply.body.is_empty() && reply::json(reply).is_err_and(|error| error.is_eof()) => {
                    Transient(unaccounted("is cut off"))
                }
                Err(cause) => Final(unaccounted(&cause)),
            },
            400 | 413 | 422 => Final(self.replies.refused(reply)),
            401 | 403 => Final(status(&format!(
                "Authentication failed: check `token` in the secret `{}` and what it is allowed",
                self.secret_name
            ))),
            408 | 409 | 425 | 429 | 502..=504 | 520..=530 => {
                Transient(status("It is busy or down: if this lasts, ask its operator"))
            }
            500 => Transient(Answer::ServerError {
                error: format!(
                    "the Loader at {url} answered HTTP 500{tried}. If this lasts, ask its operator"
                ),
            }),
            300..=399 => Final(status("Redirects are not followed: set `delivery.url` to the final address")),
            _ => Final(status("Check `delivery.url` and `delivery.api.path`")),
        }
    }
}

impl Target for ApiTarget {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let url = format!("{}{}", self.base, self.settings.path_for(batch.object));
        let key = format!("\"{}\"", batch.key);
        let headers = [
            (self.settings.auth_header.as_str(), self.credentials.expose_secret()),
            (self.settings.idempotency_header.as_str(), &key),
            ("Content-Type", "application/json"),
            ("Accept", "application/json"),
            ("Expect", "100-continue"),
            // ureq reads an early answer only once the server closes.
            ("Connection", "close"),
        ];
        let mut backoff = Backoff::new(&self.retry, &*self.clock);
        let mut ask_first = false;
        let mut other_failure = None;
        loop {
            let headers = &headers[..if ask_first { 6 } else { 4 }];
            let result =
                self.transport.call(&Request { method: Method::Post, url: &url, headers, body: batch.body });
            // A server that answers 413 and hangs up during the upload looks like a lost connection, on every
            // attempt. Asking before the upload lets its answer through.
            ask_first = !ask_first && matches!(result, Err(TransportError::Transient(_)));
            let answer = match self.judge(&url, &result, backoff.attempts()) {
                Attempt::Final(answer) => return reply::without_names(answer, batch.body),
                Attempt::Transient(answer) => answer,
            };
            match (backoff.again(result.as_ref().ok()), answer) {
                (true, Answer::ServerError { .. }) => {}
                (true, answer) => other_failure = Some(answer),
                // Among outages, a 500 says nothing about the batch.
                (false, broken @ Answer::ServerError { .. }) => return other_failure.unwrap_or(broken),
                (false, answer) => return answer,
            }
        }
    }
}
