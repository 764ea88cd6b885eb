use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Which slot of a stored record holds which field.
///
/// It is stored with the data and only ever grows, so that records hold no names and still outlive any
/// change of the model. A field that changes its type gets a new slot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Layout(BTreeMap<String, Vec<String>>);

impl Layout {
    pub(crate) fn slot(&mut self, path: &str, name: &str, signature: &str) -> usize {
        let slots = self.0.entry(path.to_owned()).or_default();
        let entry = format!("{name}: {signature}");
        slots.iter().position(|known| *known == entry).unwrap_or_else(|| {
            slots.push(entry);
            slots.len() - 1
        })
    }
}
