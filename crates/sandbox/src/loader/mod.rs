//! A batch loader that checks what it is sent, and remembers it.

mod ledger;
mod options;
mod parse;
mod record;
mod rules;

use foldhash::HashMap;
use ledger::Ledger;
pub use options::{Envelope, LoaderOptions, Strictness};
use parse::id_of;
pub use record::{Batch, Breach, Rejection, Violation};
use rules::Fields;
use serde_json::{Value, json};
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::faults::{Drawn, Effect, Faults, Side};
use crate::http::{Answer, Outcome, Reply, Request};
use crate::mishap;
use crate::oracle::{Rows, Total};

pub(crate) const BASE_PATH: &str = "/loader/v1";
pub(crate) const TOKEN: &str = "sandbox-loader-token-71e0b9";

#[derive(Debug)]
struct KeyUse {
    fingerprint: u128,
    answer: Option<Reply>,
    job: Option<Job>,
}

/// A batch that has been taken, and has had no effect yet.
#[derive(Debug)]
struct Job {
    object: String,
    rows: Vec<Fields>,
    drawn: Drawn,
    polls_left: u32,
}

#[derive(Debug, Default)]
pub struct Loader {
    pub options: LoaderOptions,
    ledger: Ledger,
    keys: HashMap<String, KeyUse>,
    batches: Vec<Batch>,
    violations: Vec<Breach>,
}

impl Loader {
    /// By id. A row is `null` if rows were not kept.
    pub fn rows(&self, object: &str) -> Rows {
        self.ledger.rows(object)
    }

    pub fn row(&self, object: &str, id: &str) -> Option<Value> {
        self.ledger.row(object, id)
    }

    pub fn count(&self, object: &str) -> usize {
        self.ledger.count(object)
    }

    /// Of the rows in `open_items` that are `open` or `in_installment_plan`.
    pub fn open_totals(&self) -> Vec<Total> {
        self.ledger.open_totals()
    }

    /// Every request in the order of arrival, failed ones included.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    pub fn violations(&self) -> &[Breach] {
        &self.violations
    }

    /// Forgets all rows and keys, as after a restore from an empty backup. The record of requests stays.
    pub fn wipe(&mut self) {
        (self.ledger, self.keys) = Default::default();
    }

    pub(crate) fn handle(&mut self, request: &Request<'_>, faults: &mut Faults) -> Outcome {
        let path = request.path.strip_prefix(BASE_PATH).unwrap_or_default();
        if let Some(key) = path.strip_prefix("/jobs/").filter(|_| request.method == "GET") {
            let drawn = faults.draw(Side::Loader, "jobs", |_| false);
            let serve = || {
                self.options.envelope.check_token(request).map_or_else(|refusal| refusal, |()| self.poll(key))
            };
            return mishap::play(&drawn, request, false, serve, |status, text| {
                Reply::problem(status, "scripted", text)
            });
        }
        let Some(object) = self.options.object_at(path).map(str::to_owned) else {
            let (template, objects) = (&self.options.envelope.path, self.options.objects.join(", "));
            return Reply::problem(404, "not_found", &format!("post to {template}, for one of {objects}"))
                .into();
        };
        if request.method != "POST" {
            return Reply::problem(405, "method_not_allowed", "send batches with POST").into();
        }
        let key =
            request.header(&self.options.envelope.idempotency_header).unwrap_or_default().trim_matches('"');
        let mut batch = Batch { object, key: key.to_owned(), ..Batch::default() };

        // The sender's mistakes are noted even where a fault keeps the Loader from answering them.
        let rows = self.admit(request, &batch);
        let holds_row = |id: &str| rows.iter().flatten().any(|row| id_of(row) == id);
        let drawn = faults.draw(Side::Loader, &batch.object, holds_row);
        let serve = || rows.as_ref().map_or_else(Reply::clone, |rows| self.take(rows, &drawn, &mut batch));
        let outcome = mishap::play(&drawn, request, false, serve, |status, text| {
            Reply::problem(status, "scripted", text)
        });

        if let Answer::Whole(reply) = &outcome.answer {
            batch.status = Some(reply.status);
        }
        if self.options.keep_rows {
            batch.rows = rows.into_iter().flatten().map(Value::Object).collect();
        }
        self.batches.push(batch);
        outcome
    }

    fn poll(&mut self, key: &str) -> Reply {
        let Some(used) = self.keys.get_mut(key) else {
            return Reply::problem(404, "not_found", "there is no such job");
        };
        used.job.iter_mut().for_each(|job| job.polls_left = job.polls_left.saturating_sub(1));
        let Some(Job { object, rows, drawn, .. }) = used.job.take_if(|job| job.polls_left == 0) else {
            return used.answer.clone().unwrap_or_else(|| Reply::json(200, &json!({"status": "running"})));
        };
        let mut batch = Batch { object, key: key.to_owned(), status: Some(200), ..Batch::default() };
        let reply = self.take(&rows, &Drawn { effect: None, ..drawn }, &mut batch);
        batch.rows = rows.into_iter().filter(|_| self.options.keep_rows).map(Value::Object).collect();
        self.batches.push(batch);
        reply
    }

    /// The reply to a batch that has no effect for now.
    fn put_off(&mut self, rows: &[Fields], drawn: &Drawn, batch: &Batch) -> Option<Reply> {
        let (accepted, used) = (&self.options.envelope.accepted, self.keys.get_mut(&batch.key)?);
        if let Some(Effect::Job(polls_left)) = drawn.effect {
            used.job.get_or_insert(Job {
                object: batch.object.clone(),
                rows: rows.to_vec(),
                drawn: drawn.clone(),
                polls_left,
            });
        }
        let queued = Reply::json(202, &json!({accepted: rows.len(), "status": "queued"}));
        match &drawn.effect {
            _ if used.job.is_some() => {
                Some(queued.with("location", &format!("{BASE_PATH}/jobs/{}", batch.key)))
            }
            Some(Effect::Queued) => Some(queued),
            Some(Effect::MultiStatus) => {
                Some(Reply::json(207, &json!({accepted: rows.len(), "errors": [{"code": "scripted"}]})))
            }
            Some(Effect::ForeignIds) => Some(Reply::json(
                200,
                &json!({accepted: rows.iter().map(|row| format!("other-{}", id_of(row))).collect::<Vec<_>>()}),
            )),
            _ => None,
        }
    }

    fn note(&mut self, violation: Violation, detail: String) {
        self.violations.push(Breach { violation, batch: self.batches.len(), detail });
    }

    fn refuse(&mut self, status: u16, violation: Violation, detail: String) -> Reply {
        let reply = Reply::json(status, &json!({"code": violation, "message": detail}));
        self.note(violation, detail);
        reply
    }

    fn admit(&mut self, request: &Request<'_>, batch: &Batch) -> Result<Vec<Fields>, Reply> {
        let envelope = &self.options.envelope;
        envelope.check_token(request)?;
        if batch.key.is_empty() {
            let detail = format!("the header {} is required", envelope.idempotency_header);
            return Err(self.refuse(400, Violation::MissingKey, detail));
        }
        let fingerprint =
            XxHash3_128::oneshot_with_seed(XxHash3_64::oneshot(batch.object.as_bytes()), request.body);
        if self
            .keys
            .entry(batch.key.clone())
            .or_insert(KeyUse { fingerprint, answer: None, job: None })
            .fingerprint
            != fingerprint
        {
            return Err(self.refuse(
                422,
                Violation::KeyReused,
                format!("the key {} came with other bytes before", batch.key),
            ));
        }
        let rows = parse::rows(request.body, envelope)
            .map_err(|(violation, detail)| self.refuse(400, violation, detail))?;
        if rows.len() > self.options.max_rows {
            return Err(Reply::problem(
                413,
                "too_many_rows",
                &format!("send at most {} rows", self.options.max_rows),
            ));
        }
        Ok(rows)
    }

    fn take(&mut self, rows: &[Fields], drawn: &Drawn, batch: &mut Batch) -> Reply {
        if let Some(first_answer) = self.keys.get(&batch.key).and_then(|used| used.answer.clone()) {
            batch.replayed = true;
            return first_answer;
        }
        if let Some(reply) = self.put_off(rows, drawn, batch) {
            return reply;
        }
        batch.applied = true;
        let rejects_all = drawn.effect == Some(Effect::RejectAll);
        for row in rows {
            let id = id_of(row);
            let result = if rejects_all || drawn.rejected_rows.iter().any(|rejected| rejected == id) {
                let message = "the sandbox was told to reject this row".to_owned();
                Err((Rejection { id: id.to_owned(), code: "scripted", message }, None))
            } else if row.get("deleted") == Some(&Value::Bool(true)) {
                self.ledger.delete(&batch.object, id, &self.options)
            } else {
                self.ledger.upsert(&batch.object, id, row, &self.options)
            };
            match result {
                Ok(()) => batch.accepted += 1,
                Err((rejection, violation)) => {
                    if let Some(violation) = violation {
                        self.note(violation, format!("{} {id}: {}", batch.object, rejection.message));
                    }
                    batch.rejected.push(rejection);
                }
            }
        }
        let reply = self.receipt(batch, drawn.effect.as_ref());
        self.keys.entry(batch.key.clone()).and_modify(|used| used.answer = Some(reply.clone()));
        reply
    }

    fn receipt(&self, batch: &Batch, effect: Option<&Effect>) -> Reply {
        let names = &self.options.envelope;
        let mut rejected: Vec<Value> = batch
            .rejected
            .iter()
            .map(|row| json!({&names.rejected_id: row.id, &names.rejected_code: row.code, &names.rejected_message: row.message}))
            .collect();
        let mut accepted = batch.accepted;
        if effect == Some(&Effect::RejectAll) {
            rejected.extend_from_within(..);
        }
        if effect == Some(&Effect::Miscount) && rejected.pop().is_none() {
            accepted = accepted.checked_sub(1).unwrap_or(1);
        }
        Reply::json(200, &json!({&names.accepted: accepted, &names.rejected: rejected}))
    }
}
