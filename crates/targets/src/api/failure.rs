//! The one place that says of a failed request whether it is tried again, what may be at fault, and the remedy.

use duebridge_engine::target::Answer;
use duebridge_http_client::TransportError;
use duebridge_secrets::TokenError;

const UNREACHABLE: &str = "Check that it is up and can be reached from here";
const BUSY: &str = "It is busy or down: if this lasts, ask its operator";
const ROUTE: &str = "Check `delivery.url`, `delivery.api.path` and `delivery.api.method`";

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Blame {
    /// Any batch would have failed.
    Loader,
    /// The batch's size or one of its rows may be the cause, as when a firewall takes a name for an attack. It holds
    /// the code under which such a row is rejected.
    MaybeBatch(String),
    /// The Loader has answered with a success that cannot be understood.
    Reply,
}

pub(super) struct Failure {
    /// Continues "the Loader at ...".
    cause: String,
    remedy: String,
    pub blame: Blame,
    pub is_transient: bool,
    /// The request may have taken effect.
    pub may_be_stored: bool,
}

impl Failure {
    pub(super) fn of_status(status: u16, logon_remedy: &str) -> Self {
        let remedy = match status {
            401 | 403 => logon_remedy,
            408 | 409 | 425 | 429 | 502..=504 | 520..=530 => BUSY,
            500 => "If this lasts, ask its operator",
            300..=399 => "Redirects are not followed: set `delivery.url` to the final address",
            415 => "Check `delivery.api.body` and `delivery.api.gzip`",
            _ => ROUTE,
        };
        let blame = match status {
            300..=399 | 401 | 405 | 407 | 415 | 425 | 429 | 503 => Blame::Loader,
            _ => Blame::MaybeBatch(format!("http_{status}")),
        };
        Self {
            cause: format!("answered HTTP {status}"),
            remedy: remedy.into(),
            blame,
            is_transient: remedy == BUSY || status == 500,
            may_be_stored: matches!(status, 408 | 409 | 500..),
        }
    }

    pub(super) fn of_transport(error: &TransportError) -> Self {
        let is_transient = match error {
            TransportError::TooLarge(_) => return Self::too_large(),
            TransportError::Permanent(_) => false,
            TransportError::Transient(_) | TransportError::TimedOut(_) => true,
        };
        let blame = if is_transient { Blame::MaybeBatch("no_answer".into()) } else { Blame::Loader };
        Self {
            cause: format!("gave no answer: {error}"),
            remedy: UNREACHABLE.into(),
            blame,
            is_transient,
            may_be_stored: true,
        }
    }

    pub(super) fn of_token(error: &TokenError) -> Self {
        let (cause, is_transient) = match error {
            TokenError::Transport(error) => {
                (format!("gave no answer: {error}"), !matches!(error, TransportError::Permanent(_)))
            }
            TokenError::CutOff => ("gave half an answer".into(), true),
            TokenError::NoToken => ("gave no `access_token`".into(), false),
            TokenError::Refused(reply) => {
                (format!("answered HTTP {}", reply.status), matches!(reply.status, 408 | 429 | 500..))
            }
        };
        Self {
            cause: format!("was not called, since OAuth authentication failed: the token service {cause}"),
            remedy: "Check `token_url`, `client_id` and `client_secret` in the Loader's secret".into(),
            blame: Blame::Loader,
            is_transient,
            may_be_stored: false,
        }
    }

    /// `cause` continues "a reply that ...".
    pub(super) fn of_reply(cause: &str, remedy: &str) -> Self {
        Self {
            cause: format!("gave a reply that {cause}"),
            remedy: remedy.into(),
            blame: Blame::Reply,
            is_transient: false,
            may_be_stored: true,
        }
    }

    pub(super) fn too_large() -> Self {
        Self::of_reply("is too large", "Check `delivery.url`, or lower `delivery.batch_size`")
    }

    pub(super) fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub(super) fn into_answer(self, url: &str, attempts: u32, redact: impl Fn(&str) -> String) -> Answer {
        let tried = if attempts > 1 { format!(" (after {attempts} attempts)") } else { String::new() };
        let error = format!("the Loader at {url} {}{tried}. {}", redact(&self.cause), self.remedy);
        match self.blame {
            Blame::Loader => Answer::Unavailable { error },
            Blame::MaybeBatch(code) => Answer::ServerError { code, error, may_be_stored: self.may_be_stored },
            Blame::Reply => Answer::Unaccounted { error },
        }
    }
}
