use duebridge_config::{ApiSettings, BodyForm};
use duebridge_engine::target::{Format, Framing, Shape};
use serde_json::Value;

use super::json::scalar;

const ID: &[u8] = br#"{"id":"#;
const DELETED: &[u8] = br#"","deleted":true}"#;

/// Batches as JSON, in the form and under the names of `delivery.api`.
pub struct ApiFormat {
    settings: ApiSettings,
    id: Vec<u8>,
    deleted: Vec<u8>,
}

impl ApiFormat {
    pub fn new(settings: &ApiSettings) -> Self {
        let [id, deleted] =
            [&settings.names.id, &settings.names.deleted].map(|name| Value::from(name.as_str()));
        Self {
            settings: settings.clone(),
            id: format!("{{{id}:").into(),
            deleted: format!("\",{deleted}:true}}").into(),
        }
    }

    fn framing_of(&self, list: &str) -> Framing {
        let (head, separator, tail) = match self.settings.body {
            BodyForm::Object => (format!("{{{}:[", Value::from(list)), ",", "]}"),
            BodyForm::Array => ("[".into(), ",", "]"),
            BodyForm::JsonLines => (String::new(), "\n", "\n"),
        };
        Framing { head: head.into(), separator: separator.into(), tail: tail.into() }
    }
}

impl Format for ApiFormat {
    fn framing(&self, _: &Shape) -> Framing {
        self.framing_of(&self.settings.names.rows)
    }

    fn delete_framing(&self) -> Option<Framing> {
        let route = self.settings.deletes.as_ref()?;
        Some(self.framing_of(route.list.as_ref().unwrap_or(&self.settings.names.rows)))
    }

    fn max_bytes(&self) -> Option<usize> {
        self.settings.max_bytes
    }

    fn encode(&self, _: &Shape, row: &[u8], out: &mut Vec<u8>) {
        let Some(rest) = row.strip_prefix(ID) else { return out.extend_from_slice(row) };
        // No column is called `deleted`, and inside a text these quotes would be escaped.
        let parts: [&[u8]; 3] = match rest.strip_suffix(DELETED) {
            Some(id) if self.settings.deletes.as_ref().is_some_and(|route| route.ids_only) => {
                [b"", id, b"\""]
            }
            Some(id) => [&self.id, id, &self.deleted],
            None => [&self.id, rest, b""],
        };
        parts.into_iter().for_each(|part| out.extend_from_slice(part));
    }
}

/// The ids of a batch's rows in their order, read back from a body that this format wrote.
pub(super) fn ids(settings: &ApiSettings, body: &[u8]) -> Vec<String> {
    let values: Vec<Value> =
        serde_json::Deserializer::from_slice(body).into_iter().map_while(Result::ok).collect();
    let rows = match (settings.body, values.first()) {
        (BodyForm::JsonLines, _) => Some(&values),
        (_, Some(Value::Object(envelope))) => envelope.values().next().and_then(Value::as_array),
        (_, list) => list.and_then(Value::as_array),
    };
    rows.into_iter().flatten().filter_map(|row| scalar(row.get(&settings.names.id).unwrap_or(row))).collect()
}
