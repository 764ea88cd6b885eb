use duebridge_config::parse_document;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::{Origin, SecretError};
use duebridge_http_client::Tls;

const ALIASES: [(&str, &str); 4] = [
    ("ca_certificate", "ca"),
    ("ca_cert", "ca"),
    ("client_cert", "client_certificate"),
    ("client_private_key", "client_key"),
];
const COMMON: [&str; 4] = ["origin", "ca", "client_certificate", "client_key"];

/// A secret's JSON object. It is taken apart by hand because serde's errors quote values.
pub(super) struct Fields<'a> {
    name: &'a str,
    values: Map<String, Value>,
}

impl<'a> Fields<'a> {
    pub(super) fn parse(name: &'a str, json: &str, own: &[&str]) -> Result<Self, SecretError> {
        let known = [own, &COMMON].concat();
        let fail = |problem: String| {
            let known = known.join(", ");
            SecretError::new(name, format!("{problem}. Write it as a JSON object with fields from: {known}"))
        };
        let mut values = match parse_document(json.as_bytes()) {
            Ok(Value::Object(values)) => values,
            Ok(_) => return Err(fail("is not a JSON object".into())),
            Err(_) => {
                let line = serde_json::from_str::<Value>(json).err().map_or(1, |error| error.line());
                return Err(fail(format!("is not valid JSON (line {line}), or has a field twice")));
            }
        };
        for (alias, field) in ALIASES {
            if !values.contains_key(field)
                && let Some(value) = values.shift_remove(alias)
            {
                values.insert(field.to_owned(), value);
            }
        }
        for (field, value) in &values {
            if !known.contains(&field.as_str()) {
                // A name that is no misspelling could be a value in the wrong place.
                let near = known.iter().find(|known| strsim::osa_distance(known, &field.to_lowercase()) <= 2);
                return Err(fail(match near {
                    Some(near) => format!("has the unknown field `{field}` (did you mean `{near}`?)"),
                    None => "has an unknown field".into(),
                }));
            }
            if !value.is_string() && !value.is_null() {
                return Err(SecretError::new(
                    name,
                    format!("has a `{field}` that is no text. Put it in quotes"),
                ));
            }
        }
        Ok(Self { name, values })
    }

    pub(super) fn error(&self, problem: impl Into<String>) -> SecretError {
        SecretError::new(self.name, problem)
    }

    /// A value exactly as written. An empty one counts as absent.
    pub(super) fn text(&self, field: &str) -> Option<SecretString> {
        self.values.get(field)?.as_str().filter(|text| !text.is_empty()).map(SecretString::from)
    }

    /// A value that goes into a header, without the line break that pasting adds.
    pub(super) fn header(&self, field: &str) -> Result<Option<SecretString>, SecretError> {
        let Some(text) = self.text(field) else { return Ok(None) };
        let text = text.expose_secret().trim();
        if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(self.error(format!(
                "has a `{field}` with a line break or another character that no HTTP header takes. Copy it again"
            )));
        }
        Ok((!text.is_empty()).then(|| text.into()))
    }

    pub(super) fn origin(&self) -> Result<Origin, SecretError> {
        Origin::new(self.name, self.text("origin").as_ref().map(ExposeSecret::expose_secret))
    }

    pub(super) fn tls(&self) -> Result<Tls, SecretError> {
        let [ca, certificate, key] = ["ca", "client_certificate", "client_key"].map(|field| self.text(field));
        let [ca, certificate, key] =
            [&ca, &certificate, &key].map(|pem| pem.as_ref().map(ExposeSecret::expose_secret));
        Tls::from_pem(ca, certificate, key).map_err(|problem| self.error(problem))
    }
}
