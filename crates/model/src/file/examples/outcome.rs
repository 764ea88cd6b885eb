//! What the model makes of an example's items.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::given::Composed;
use crate::{ItemTypeId, Lookups, Model, Need, RawTypeId, Renderer, RowTypeId, Value};

#[derive(Default)]
pub(super) struct RenderedRows {
    /// By id.
    pub rows: BTreeMap<String, RowResult>,
    /// The rule behind each drop.
    pub dropped: Vec<String>,
    /// Ids that several items give.
    pub repeated: Vec<String>,
}

#[derive(Clone)]
pub(super) enum RowResult {
    Sent(Json),
    /// With what it waits for.
    Held(Vec<String>),
    /// With the code and the message.
    Unmappable(String, Arc<str>),
}

/// An example has one pool, which stands for all.
struct Items<'a>(&'a Model, &'a Composed);

impl Lookups for Items<'_> {
    fn find(&mut self, _: Option<&str>, item_type: ItemTypeId, key: &str) -> Value {
        let item = self.1.items.get(&(item_type, key.into())).filter(|item| item.is_live());
        item.map_or(Value::Null, |item| Value::Record(self.0.items[item_type].record(key, item)))
    }

    fn is_readable(&self, source: RawTypeId) -> bool {
        self.0.raws[source].need == Need::Unused || !self.1.unreadable.contains(&source)
    }
}

pub(super) fn render(model: &Model, row_type: RowTypeId, state: &Composed) -> RenderedRows {
    let (mut outcome, mut renderer) = (RenderedRows::default(), Renderer::new(model, state.today));
    let items = state.items.iter().filter(|((item_type, _), _)| *item_type == model.rows[row_type].item);
    for ((_, key), item) in items {
        let rendered = renderer.render(row_type, key, item, &mut Items(model, state));
        outcome.dropped.extend(rendered.dropped.iter().map(|(rule, _)| (*rule).to_owned()));
        for row in &rendered.rows {
            let result = match &row.content {
                _ if !rendered.waits_for.is_empty() => {
                    RowResult::Held(rendered.waits_for.iter().map(|name| (*name).to_owned()).collect())
                }
                Ok(ready) => RowResult::Sent(
                    serde_json::from_slice(&rendered.json[ready.json.clone()]).unwrap_or_default(),
                ),
                Err(fault) => RowResult::Unmappable(fault.code.clone(), fault.message.clone()),
            };
            if outcome.rows.insert(row.id.to_string(), result).is_some() {
                outcome.repeated.push(row.id.to_string());
            }
        }
    }
    outcome
}
