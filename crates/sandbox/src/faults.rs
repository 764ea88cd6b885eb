//! The script of what goes wrong, and when.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Sap,
    Loader,
}

/// In JSON, a name or `{name: value}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Effect {
    /// This status, and the request has no effect.
    Status(u16),
    /// The request takes effect, and then draws this status.
    StatusAfter(u16),
    /// 429 with a `Retry-After` of so many seconds.
    RetryAfter(u32),
    /// The connection closes, and the request has no effect.
    NoAnswer,
    /// The request takes effect, and the connection closes.
    NoAnswerAfter,
    /// The request takes effect, and the connection breaks in mid-body.
    CutBody,
    /// The request takes effect, and a well-framed reply holds half of the body.
    HalfBody,
    /// 200 with an HTML form.
    LogonPage,
    /// So many milliseconds before the answer. Adds to any other effect.
    Latency(u64),
    /// A packed body, asked for or not.
    Gzip,
    /// 302 to this address.
    Redirect(String),
    /// This status, with every request header quoted in the error message.
    EchoCredentials(u16),
    /// API Management's rate fault, under this status: 429 or 500.
    SpikeArrest(u16),
    /// API Management's quota fault, under this status: 429 or 500.
    QuotaExceeded(u16),
    /// API Management's fault for a reply that is too large.
    TooBigBody,
    /// API Management's fault for a call that took too long.
    GatewayTimeout,
    /// Loader: rejects the row with this id, and takes the others.
    RejectRow(String),
    /// Loader: this status for any batch that holds the row.
    FailOnRow { id: String, status: u16 },
    /// Loader: takes the batch, and its reply leaves one row unaccounted for.
    Miscount,
    /// Loader: rejects every row, each for two reasons.
    RejectAll,
    /// Loader: 202 with a job's `Location`. The batch takes effect when the job is asked after for this many times.
    Job(u32),
    /// Loader: 202 with the number of rows and the status `queued`, and the request has no effect.
    Queued,
    /// Loader: 207 with the number of rows and a list of errors, and the request has no effect.
    MultiStatus,
    /// Loader: 200 with as many accepted ids as there are rows, but other ones, and the request has no effect.
    ForeignIds,
}

impl Effect {
    /// The name in JSON.
    fn name(&self) -> String {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::String(name)) => name,
            Ok(serde_json::Value::Object(tagged)) => tagged.keys().cloned().collect(),
            _ => String::new(),
        }
    }

    pub(crate) fn status(&self) -> Option<u16> {
        match *self {
            Self::Status(status)
            | Self::StatusAfter(status)
            | Self::EchoCredentials(status)
            | Self::SpikeArrest(status)
            | Self::QuotaExceeded(status)
            | Self::FailOnRow { status, .. } => Some(status),
            _ => None,
        }
    }

    pub(crate) fn needs_loader(&self) -> bool {
        use Effect::*;
        matches!(
            self,
            RejectRow(_)
                | FailOnRow { .. }
                | Miscount
                | RejectAll
                | Job(_)
                | Queued
                | MultiStatus
                | ForeignIds
        )
    }
}

/// An effect, and the requests that meet it: all of one side's until cleared, unless narrowed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub(crate) side: Side,
    pub(crate) effect: Effect,
    #[serde(default)]
    pub(crate) object: Option<String>,
    /// Matching requests to let pass first.
    #[serde(default)]
    skip: u32,
    #[serde(default)]
    times: Option<u32>,
}

impl Fault {
    pub fn sap(effect: Effect) -> Self {
        Self { side: Side::Sap, effect, object: None, skip: 0, times: None }
    }

    pub fn loader(effect: Effect) -> Self {
        Self { side: Side::Loader, ..Self::sap(effect) }
    }

    /// Only for this Loader object, or for this entity set, `$metadata` or `token`.
    #[must_use]
    pub fn on(self, object: &str) -> Self {
        Self { object: Some(object.to_owned()), ..self }
    }

    /// Lets so many matching requests pass first.
    #[must_use]
    pub fn after(self, requests: u32) -> Self {
        Self { skip: requests, ..self }
    }

    #[must_use]
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    #[must_use]
    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Only the nth matching request from now, counted from 1.
    #[must_use]
    pub fn nth(self, nth: u32) -> Self {
        self.after(nth.saturating_sub(1)).once()
    }
}

/// Of the faults that match a request, the first added decides the answer and the later ones wait
/// their turn. Latency and rejected rows come on top.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Faults {
    pending: Vec<Fault>,
    fired: BTreeMap<String, u64>,
}

/// What one request meets.
#[derive(Debug, Clone, Default)]
pub(crate) struct Drawn {
    pub latency_millis: u64,
    pub rejected_rows: Vec<String>,
    pub effect: Option<Effect>,
}

impl Faults {
    pub fn add(&mut self, fault: Fault) {
        if fault.times != Some(0) {
            self.pending.push(fault);
        }
    }

    /// Ends all faults. The counts stay.
    pub fn clear(&mut self) {
        self.pending.clear();
    }

    /// How often each effect occurred, by its name in JSON, such as `no_answer_after`.
    pub fn fired(&self) -> &BTreeMap<String, u64> {
        &self.fired
    }

    pub(crate) fn draw(&mut self, side: Side, object: &str, holds_row: impl Fn(&str) -> bool) -> Drawn {
        let mut drawn = Drawn::default();
        for fault in &mut self.pending {
            let applies = match &fault.effect {
                Effect::Latency(_) => true,
                Effect::RejectRow(id) => holds_row(id),
                Effect::FailOnRow { id, .. } => drawn.effect.is_none() && holds_row(id),
                _ => drawn.effect.is_none(),
            };
            if !applies || fault.side != side || fault.object.as_ref().is_some_and(|only| only != object) {
                continue;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
                continue;
            }
            fault.times = fault.times.map(|times| times - 1);
            *self.fired.entry(fault.effect.name()).or_default() += 1;
            match &fault.effect {
                Effect::Latency(millis) => {
                    drawn.latency_millis = drawn.latency_millis.saturating_add(*millis)
                }
                Effect::RejectRow(id) => drawn.rejected_rows.push(id.clone()),
                effect => drawn.effect = Some(effect.clone()),
            }
        }
        self.pending.retain(|fault| fault.times != Some(0));
        drawn
    }
}
