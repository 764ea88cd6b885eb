use duebridge_model::{Rendered, Unmappable};
use serde_json::{Map, Value};

/// Changes rows in ways that a model cannot say.
///
/// It must give the same result for the same row every time: what it leaves is compared with what the target
/// last accepted. It is not called for deletes.
pub trait PublicationHandler: Send + Sync {
    /// `fields` are the row without its id. An error lists the row as unmappable, with that text.
    fn publish(&self, object: &str, id: &str, fields: &mut Map<String, Value>) -> Result<Verdict, String>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    Send,
    /// As if a rule had dropped it: if the target has the row, it is deleted there.
    Drop,
}

pub(crate) fn apply(handler: &dyn PublicationHandler, object: &str, rendered: &mut Rendered<'_>) {
    let Rendered { rows, dropped, json, .. } = rendered;
    rows.retain_mut(|row| {
        let Ok(ready) = &mut row.content else { return true };
        let mut fields: Map<String, Value> =
            serde_json::from_slice(&json[ready.json.clone()]).unwrap_or_default();
        fields.shift_remove("id");
        match handler.publish(object, &row.id, &mut fields) {
            Ok(Verdict::Send) => {
                fields.shift_remove("deleted");
                fields.shift_insert(0, "id".to_owned(), row.id.as_str().into());
                let start = json.len();
                json.extend_from_slice(Value::Object(fields).to_string().as_bytes());
                ready.json = start..json.len();
            }
            Ok(Verdict::Drop) => {
                dropped.extend(row.sources.parts().iter().map(|source| ("handler", source.clone())));
                return false;
            }
            Err(message) => {
                row.content = Err(Unmappable { code: "handler".to_owned(), message: message.into() })
            }
        }
        true
    });
}
