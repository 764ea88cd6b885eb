use duebridge_config::ApiSettings;
use duebridge_engine::target::{Format, Framing, Shape};

const ID: &[u8] = br#"{"id":"#;
const DELETED: &[u8] = br#"","deleted":true}"#;

/// `{"rows":[...]}`, under the names of `delivery.api.names`.
pub struct ApiFormat {
    head: Vec<u8>,
    id: Vec<u8>,
    deleted: Vec<u8>,
}

impl ApiFormat {
    pub fn new(settings: &ApiSettings) -> Self {
        let names = &settings.names;
        let [rows, id, deleted] =
            [&names.rows, &names.id, &names.deleted].map(|name| serde_json::Value::from(name.as_str()));
        Self {
            head: format!("{{{rows}:[").into(),
            id: format!("{{{id}:").into(),
            deleted: format!("\",{deleted}:true}}").into(),
        }
    }
}

impl Format for ApiFormat {
    fn framing(&self, _: &Shape) -> Framing {
        Framing { head: self.head.clone(), separator: b",".into(), tail: b"]}".into() }
    }

    fn encode(&self, _: &Shape, row: &[u8], out: &mut Vec<u8>) {
        let Some(rest) = row.strip_prefix(ID) else { return out.extend_from_slice(row) };
        out.extend_from_slice(&self.id);
        // No column is called `deleted`, and inside a text these quotes would be escaped.
        match rest.strip_suffix(DELETED) {
            Some(id) => {
                out.extend_from_slice(id);
                out.extend_from_slice(&self.deleted);
            }
            None => out.extend_from_slice(rest),
        }
    }
}
