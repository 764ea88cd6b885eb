use duebridge_config::ApiNames;
use duebridge_engine::target::{Answer, Rejection};
use serde_json::Value;

use duebridge_http_client::Response;
use duebridge_secrets::Redactor;

const MESSAGE_CHARS: usize = 500;

/// Reads what the Loader said about rows.
pub(super) struct Replies {
    pub(super) names: ApiNames,
    pub(super) redactor: Redactor,
}

impl Replies {
    /// An error says what the reply lacks, and quotes nothing of it.
    pub(super) fn counted(&self, reply: &Response) -> Result<Answer, String> {
        let ApiNames { accepted, rejected, rejected_id, .. } = &self.names;
        let body = json(reply).map_err(|_| "is not JSON")?;
        let count = match member(&body, accepted) {
            Some(Value::Array(rows)) => Some(rows.len()),
            other => other.and_then(scalar).and_then(|count| count.parse().ok()),
        };
        let accepted = count.ok_or_else(|| format!("has no count `{accepted}`"))?;
        let entries = match member(&body, rejected) {
            None | Some(Value::Null) => &[][..],
            Some(Value::Array(entries)) => entries,
            Some(other) if other == 0 => &[],
            Some(_) => return Err(format!("has a `{rejected}` that is no list")),
        };
        let rejection = |entry: &Value| {
            let id = member(entry, rejected_id).and_then(scalar).or_else(|| scalar(entry));
            let id = id.ok_or_else(|| format!("has a rejected row without `{rejected_id}`"))?;
            let (code, message) = self.reason(entry);
            Ok(Rejection { id, code: code.unwrap_or_else(|| "rejected".into()), message })
        };
        Ok(Answer::Accepted {
            accepted,
            rejected: entries.iter().map(rejection).collect::<Result<_, String>>()?,
        })
    }

    pub(super) fn refused(&self, reply: &Response) -> Answer {
        let body = json(reply).unwrap_or_default();
        let (code, mut message) =
            self.reason(body.get("error").filter(|error| error.is_object()).unwrap_or(&body));
        if message.is_empty() {
            message = self.redactor.excerpt(&String::from_utf8_lossy(&reply.body), MESSAGE_CHARS);
        }
        Answer::Refused { code: code.unwrap_or_else(|| format!("http_{}", reply.status)), message }
    }

    /// A code goes to the control plane. One that is free text could name a debtor, and joins the message.
    fn reason(&self, entry: &Value) -> (Option<String>, String) {
        let text = |name: &str| {
            let text = member(entry, name).and_then(scalar)?;
            Some(self.redactor.excerpt(&text, MESSAGE_CHARS)).filter(|text| !text.is_empty())
        };
        let mut code = text(&self.names.code);
        let free_text = code.take_if(|code| {
            code.len() > 64 || !code.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/-".contains(c))
        });
        let message = text(&self.names.message).or_else(|| text("detail"));
        (code, free_text.into_iter().chain(message).collect::<Vec<_>>().join(": "))
    }
}

pub(super) fn json(reply: &Response) -> serde_json::Result<Value> {
    // A reply that is no text fails as an empty one does.
    serde_json::from_str(&duebridge_text::decode(&reply.body, None).unwrap_or_default())
}

/// A name with points may be a path into nested objects.
fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.get(name).or_else(|| name.split('.').try_fold(object, |inner, part| inner.get(part)))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
