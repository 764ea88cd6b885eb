//! What the Loader said about rows. A row counts as stored only if the reply leaves no doubt.

use std::collections::{BTreeMap, HashSet};

use duebridge_config::{ApiNames, ApiSettings, ReplyForm};
use duebridge_engine::target::{Answer, Batch, Rejection};
use duebridge_secrets::Redactor;
use serde_json::Value;

use super::format::ids;
use super::json::{is_among, member, scalar, text};
use duebridge_text::is_plain_code;

const MESSAGE_CHARS: usize = 500;

/// Reads the replies to one batch. Its errors continue "the reply ...", and quote nothing of it.
pub(super) struct Replies<'a> {
    pub settings: &'a ApiSettings,
    pub redactor: &'a Redactor,
    pub batch: &'a Batch<'a>,
}

impl Replies<'_> {
    pub(super) fn account(&self, status: u16, body: &Value, is_of_job: bool) -> Result<Answer, String> {
        match self.settings.reply {
            ReplyForm::Status if is_of_job && reports_errors(body) => Err("ends the job with errors".into()),
            ReplyForm::Counts => self.counts(status, body),
            ReplyForm::Results => self.results(body),
            ReplyForm::Status if status == 207 => {
                Err("is a 207, by which only some rows may have been stored".into())
            }
            ReplyForm::Status => Ok(Answer::Accepted { accepted: self.batch.rows, rejected: Vec::new() }),
        }
    }

    fn counts(&self, status: u16, body: &Value) -> Result<Answer, String> {
        let ApiNames { accepted, rejected, .. } = &self.settings.names;
        let entries = match member(body, rejected) {
            None if status == 207 => return Err(format!("is a 207 without a list `{rejected}`")),
            None => &[][..],
            Some(Value::Array(entries)) => entries,
            Some(other) if other == 0 => &[],
            Some(_) => return Err(format!("has a `{rejected}` that is no list")),
        };
        if entries.is_empty() && reports_errors(body) {
            return Err(format!("reports errors, but not under `{rejected}`"));
        }
        let sent = if self.settings.results.index.is_some() && !entries.is_empty() {
            self.sent_ids()
        } else {
            Vec::new()
        };
        let mut rejections = Rejections::default();
        for entry in entries {
            let id = self.row_of(entry, &sent)?.or_else(|| scalar(entry));
            let id = id
                .ok_or_else(|| format!("has a rejected row without `{}`", self.settings.names.rejected_id))?;
            rejections.add(id, self.reason(entry, "rejected"));
        }
        let count = match member(body, accepted) {
            Some(Value::Array(listed)) => self.count_listed(listed, &rejections)?,
            other => other
                .and_then(scalar)
                .and_then(|count| count.parse().ok())
                .ok_or_else(|| format!("has no count `{accepted}`"))?,
        };
        Ok(Answer::Accepted { accepted: count, rejected: rejections.0.into_values().collect() })
    }

    fn count_listed(&self, listed: &[Value], rejections: &Rejections) -> Result<usize, String> {
        let sent = self.sent_ids();
        let mut open: HashSet<&String> = sent.iter().filter(|id| !rejections.0.contains_key(*id)).collect();
        for entry in listed {
            if !self.row_of(entry, &sent)?.or_else(|| scalar(entry)).is_some_and(|id| open.remove(&id)) {
                let accepted = &self.settings.names.accepted;
                return Err(format!(
                    "lists as `{accepted}` a row that was not sent, or that it also lists elsewhere"
                ));
            }
        }
        Ok(listed.len())
    }

    fn results(&self, body: &Value) -> Result<Answer, String> {
        let settings = &self.settings.results;
        let entries = match member(body, &settings.list).unwrap_or(body) {
            Value::Array(entries) => &entries[..],
            // JSON Lines with one line.
            one if self.batch.rows == 1 && self.row_of(one, &self.sent_ids())?.is_some() => {
                std::slice::from_ref(one)
            }
            _ => return Err(format!("has no list `{}`", settings.list)),
        };
        let sent = self.sent_ids();
        let mut open: HashSet<&String> = sent.iter().collect();
        let known = open.clone();
        let mut rejections = Rejections::default();
        for (place, entry) in entries.iter().enumerate() {
            let by_place = || sent.get(place).filter(|_| entries.len() == sent.len()).cloned();
            let id = self.row_of(entry, &sent)?.or_else(by_place).filter(|id| known.contains(id));
            let id = id.ok_or("has a result for no row that was sent")?;
            open.remove(&id);
            let outcome = text(entry, &settings.status)
                .ok_or_else(|| format!("has a result without `{}`", settings.status))?;
            if outcome == "202" || is_among(&outcome, &self.settings.job.pending) {
                return Err("has a row that is not stored yet".into());
            }
            let is_success =
                outcome == "true" || outcome.parse().is_ok_and(|status: u16| (200..300).contains(&status));
            if reports_errors(entry) || (!is_success && !is_among(&outcome, &settings.stored)) {
                rejections.add(id, self.reason(entry, "rejected"));
            }
        }
        if rejections.0.is_empty() && reports_errors(body) {
            return Err("reports errors, but for no row".into());
        }
        if !open.is_empty() {
            return Err(format!("has no result for {} of the rows", open.len()));
        }
        Ok(Answer::Accepted {
            accepted: sent.len() - rejections.0.len(),
            rejected: rejections.0.into_values().collect(),
        })
    }

    fn sent_ids(&self) -> Vec<String> {
        ids(self.settings, self.batch.body)
    }

    /// The id of the row that an entry names, if it names one.
    fn row_of(&self, entry: &Value, sent: &[String]) -> Result<Option<String>, String> {
        let Some(name) = &self.settings.results.index else {
            return Ok(text(entry, &self.settings.names.rejected_id));
        };
        let index = text(entry, name).and_then(|index| index.parse::<usize>().ok());
        let id = index.and_then(|index| sent.get(index.checked_sub(self.settings.results.first_index)?));
        Ok(Some(id.ok_or_else(|| format!("has an entry whose `{name}` is no place in the batch"))?.clone()))
    }

    /// For a reply by which no row was taken.
    pub(super) fn refusal(&self, body: &Value, bytes: &[u8], usual_code: &str) -> Answer {
        let (code, mut message) = self.reason(body, usual_code);
        if message.is_empty() {
            let start = &bytes[..bytes.len().min(64 << 10)];
            message = self.redactor.excerpt(&String::from_utf8_lossy(start), MESSAGE_CHARS);
        }
        Answer::Refused { code, message }
    }

    /// A code and a message. What is not safely a code joins the message, which stays on the customer's side.
    fn reason(&self, entry: &Value, usual_code: &str) -> (String, String) {
        let names = &self.settings.names;
        let nested = entry.get("error").or_else(|| entry.get("errors")?.get(0));
        let words = |name: &str| {
            let words = text(entry, name).or_else(|| text(nested?, name))?;
            Some(self.redactor.excerpt(&words, MESSAGE_CHARS)).filter(|words| !words.is_empty())
        };
        let mut code = words(&names.code);
        let free_text = code.take_if(|code| !is_plain_code(code) && !self.settings.codes.contains(code));
        let message = words(&names.message).or_else(|| words("detail")).or_else(|| words("error"));
        (
            code.unwrap_or_else(|| usual_code.into()),
            free_text.into_iter().chain(message).collect::<Vec<_>>().join(": "),
        )
    }
}

/// Whether a reply has a list or a count of errors under one of the usual names.
fn reports_errors(body: &Value) -> bool {
    ["errors", "error", "failed", "failures"].iter().filter_map(|name| body.get(name)).any(|errors| {
        match errors {
            Value::Array(list) => !list.is_empty(),
            Value::Object(details) => !details.is_empty(),
            Value::String(words) => !words.is_empty(),
            other => !other.is_null() && other != 0 && other != false,
        }
    })
}

/// By id, since a row can be rejected for several reasons. The first gives the code.
#[derive(Default)]
struct Rejections(BTreeMap<String, Rejection>);

impl Rejections {
    fn add(&mut self, id: String, (code, message): (String, String)) {
        match self.0.get_mut(&id) {
            Some(first) if first.message.len() < MESSAGE_CHARS => {
                first.message += &format!("; {code}: {message}")
            }
            Some(_) => {}
            None => drop(self.0.insert(id.clone(), Rejection { id, code, message })),
        }
    }
}
