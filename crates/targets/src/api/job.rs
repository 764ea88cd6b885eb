//! A Loader that takes a batch now and stores it later.

use duebridge_config::JobSettings;
use duebridge_http_client::{Response, URL_ESCAPED};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use url::Url;

use super::json::{is_among, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JobState {
    Pending,
    Done,
    Failed,
    /// The reply names a state that the settings do not list.
    Unknown,
    Unstated,
}

pub(super) fn state(settings: &JobSettings, body: &Value) -> JobState {
    if body["done"] == false {
        return JobState::Pending;
    }
    let Some(state) = text(body, &settings.state).or_else(|| text(body, "state")) else {
        return JobState::Unstated;
    };
    let lists = [
        (&settings.failed, JobState::Failed),
        (&settings.done, JobState::Done),
        (&settings.pending, JobState::Pending),
    ];
    lists.into_iter().find(|(names, _)| is_among(&state, names)).map_or(JobState::Unknown, |(_, state)| state)
}

/// The address that the body gives, by the settings.
pub(super) fn address_in(settings: &JobSettings, base: &str, body: &Value) -> Option<String> {
    let named = text(body, settings.address.as_ref()?)?;
    let Some(path) = &settings.path else { return Some(named) };
    Some(format!("{base}{}", path.replace("{job}", &utf8_percent_encode(&named, URL_ESCAPED).to_string())))
}

pub(super) fn location(reply: &Response) -> Option<String> {
    reply.header("location").map(str::to_owned)
}

/// The absolute form of an address that the reply to `url` gave. `None` if it leads to another origin, which must not
/// get the Loader's secret.
pub(super) fn on_own_origin(url: &str, address: &str) -> Option<String> {
    let asked = Url::parse(url).ok()?;
    let mut job = asked.join(address).ok()?;
    job.set_fragment(None);
    (job.origin() == asked.origin() && job.username().is_empty() && address.len() <= 2000).then(|| job.into())
}
