//! The grouping handler, and raw items as it sees them.

use duebridge_model::{Model, RawTypeId, Record, Value};
use serde_json::{Map, Value as Json};

use duebridge_formats::{Conventions, DecimalMark, read_object, to_json};

/// Decides which canonical items a raw item belongs to, in ways that a model cannot say: it can change the
/// item's key or any other field, split it, or leave it out.
///
/// It is called once for each raw item as it is loaded, from several threads. It sees one item at a time,
/// because the result must not depend on how the input was cut into loads.
pub trait GroupingHandler: Send + Sync {
    /// The raw items that take this one's place, perhaps none. An error sets it aside, with that text.
    fn group(&self, item: RawItem) -> Result<Vec<RawItem>, String>;
}

/// One record as a source sent it, in the form of a JSON load.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RawItem {
    /// One of the model's raw types.
    pub raw_type: String,
    /// By the source's names. An absent field is left out, and a cleared one is null. Decimals, dates and
    /// timestamps are strings, and segments are lists of objects.
    pub fields: Map<String, Json>,
}

impl RawItem {
    pub fn new(raw_type: impl Into<String>, fields: Map<String, Json>) -> Self {
        Self { raw_type: raw_type.into(), fields }
    }
}

pub(crate) fn apply(
    handler: &dyn GroupingHandler,
    model: &Model,
    raw_type: RawTypeId,
    record: &Record,
    conventions: &Conventions,
) -> Result<Vec<(RawTypeId, Record)>, String> {
    if let Some(reason) = record.iter().find_map(Value::fault) {
        return Err(reason.to_string());
    }
    let raw = &model.raws[raw_type];
    let conventions = Conventions { decimal_mark: Some(DecimalMark::Point), ..conventions.clone() };
    let read_back = |RawItem { raw_type, fields }| {
        let index = model.raw(&raw_type).ok_or(format!("the model has no raw type `{raw_type}`"))?;
        Ok((index, read_object(&Json::Object(fields).to_string(), &model.raws[index], &conventions)?))
    };
    let items = handler.group(RawItem::new(&raw.name, to_json(record, &raw.fields)))?;
    let records: Result<_, String> = items.into_iter().map(read_back).collect();
    records.map_err(|cause| format!("the grouping handler gave what cannot be read: {cause}"))
}
