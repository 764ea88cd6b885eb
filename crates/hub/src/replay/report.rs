//! What a replay has changed, or would change.

use std::collections::BTreeMap;

use duebridge_model::{Item, ItemType, KEY_SEPARATOR, Value};
use serde::Serialize;
use utoipa::ToSchema;

const EXAMPLES: usize = 20;
const LONGEST_EXAMPLE: usize = 1000;
const LISTED_SKIPS: usize = 100;

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Replay {
    /// Nothing was changed.
    pub preview: bool,
    /// How many loads were mapped again.
    pub loads: u64,
    pub raw_items: u64,
    /// Raw items that were set aside, and no longer are.
    pub recovered: u64,
    /// Raw items that are set aside afterwards.
    pub set_aside: u64,
    /// Those of them that were not before. What they once gave stays.
    pub newly_set_aside: u64,
    pub items_created: u64,
    pub items_changed: u64,
    /// Their rows are deleted at the targets.
    pub items_removed: u64,
    /// Items that stay as they are, because they would grow past the limit.
    pub items_too_large: u64,
    /// In how many of the changed items each attribute differs, by `type.attribute`.
    pub attributes: BTreeMap<String, u64>,
    /// The first twenty differences.
    pub examples: Vec<Difference>,
    /// How many loads could not be mapped again. What they once gave stays.
    pub skipped_loads: u64,
    /// Why, for the first hundred.
    pub skipped: Vec<SkippedLoad>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Difference {
    item_type: String,
    key: String,
    attribute: String,
    /// JSON of more than 1,000 bytes is given as its start.
    before: serde_json::Value,
    after: serde_json::Value,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct SkippedLoad {
    load_id: u64,
    reason: String,
}

impl Replay {
    pub(super) fn skip(&mut self, load_id: u64, reason: String) {
        self.skipped_loads += 1;
        if self.skipped.len() < LISTED_SKIPS {
            self.skipped.push(SkippedLoad { load_id, reason });
        }
    }

    pub(super) fn compare(&mut self, of: &ItemType, key: &str, old: &Item, new: &Item) {
        let mut is_changed = false;
        for (name, slot, kind) in of.fields.fields() {
            let (before, after) = (old.value(slot), new.value(slot));
            if before == after || before.is_empty() && after.is_empty() {
                continue;
            }
            is_changed = true;
            if old.is_live() && new.is_live() {
                *self.attributes.entry(format!("{}.{name}", of.name)).or_default() += 1;
            }
            let show = |value: &Value| shortened(value.to_json(kind));
            if self.examples.len() < EXAMPLES {
                self.examples.push(Difference {
                    item_type: of.name.clone(),
                    key: key.replace(KEY_SEPARATOR, "|"),
                    attribute: name.to_owned(),
                    before: show(&before),
                    after: show(&after),
                });
            }
        }
        match (old.is_live(), new.is_live()) {
            (false, true) => self.items_created += 1,
            (true, false) => self.items_removed += 1,
            _ => self.items_changed += u64::from(is_changed),
        }
    }
}

fn shortened(value: serde_json::Value) -> serde_json::Value {
    let text = value.to_string();
    if text.len() <= LONGEST_EXAMPLE {
        value
    } else {
        text[..text.floor_char_boundary(LONGEST_EXAMPLE)].into()
    }
}
