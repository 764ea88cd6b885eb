use std::collections::HashSet;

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
        let free_text = code.take_if(|code| !is_code(code));
        let message = text(&self.names.message).or_else(|| text("detail"));
        (code, free_text.into_iter().chain(message).collect::<Vec<_>>().join(": "))
    }
}

/// Takes out of the codes what the batch has written like a name, in whatever case the Loader repeats it.
pub(super) fn without_names(mut answer: Answer, batch: &[u8]) -> Answer {
    let reasons: Vec<(&mut String, &mut String)> = match &mut answer {
        Answer::Accepted { rejected, .. } => {
            rejected.iter_mut().map(|it| (&mut it.code, &mut it.message)).collect()
        }
        Answer::Refused { code, message } => vec![(code, message)],
        _ => Vec::new(),
    };
    if !reasons.is_empty() {
        let batch = String::from_utf8_lossy(batch);
        let names: HashSet<String> = words(&batch)
            .filter(|word| word.len() > 3 && is_name(word))
            .map(str::to_ascii_lowercase)
            .collect();
        for (code, message) in reasons {
            if words(code).any(|word| names.contains(&word.to_ascii_lowercase())) {
                *message = format!("{}: {message}", std::mem::replace(code, "rejected".to_owned()));
            }
        }
    }
    answer
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphabetic())
}

fn is_name(word: &str) -> bool {
    word.len() > 1
        && word.starts_with(|c: char| c.is_ascii_uppercase())
        && word.chars().skip(1).all(|c| c.is_ascii_lowercase())
}

/// No code has as many digits as an account number, or a word that is written like a name.
fn is_code(text: &str) -> bool {
    text.len() <= 64
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/-".contains(c))
        && text.chars().filter(char::is_ascii_digit).count() < 8
        && !words(text).any(is_name)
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_code_that_repeats_a_name_of_the_batch_joins_the_message() {
        let refused =
            |code: &str, message: &str| super::Answer::Refused { code: code.into(), message: message.into() };
        let screened = |code| super::without_names(refused(code, "no"), br#"{"name":"Erika Mustermann"}"#);
        assert_eq!(screened("DUPLICATE_MUSTERMANN"), refused("rejected", "DUPLICATE_MUSTERMANN: no"));
        assert_eq!(screened("bad_name"), refused("bad_name", "no"));
    }

    #[test]
    fn a_name_or_an_account_number_is_no_code() {
        assert!(
            ["unknown_debtor", "E1023", "INVALID_AMOUNT", "InvalidAmount"].into_iter().all(super::is_code)
        );
        assert!(!["DE89370400440532013000", "no_Mustermann", "two words"].into_iter().any(super::is_code));
    }
}
