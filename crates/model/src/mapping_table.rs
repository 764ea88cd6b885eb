//! A model as a table for people to read.

use crate::Model;

/// One target field, and where it comes from.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct MappingLine {
    pub object: String,
    pub field: String,
    pub kind: String,
    pub expression: String,
    pub source_fields: Vec<String>,
}

impl Model {
    pub fn mapping_table(&self) -> Vec<MappingLine> {
        let mut lines = Vec::new();
        for row in &self.rows {
            let id =
                self.tree.at(&["rows", &row.name, "id"]).and_then(|id| id.text().ok()).unwrap_or_default();
            let columns = row.columns.iter().map(|column| (&*column.name, &*column.text, &column.value));
            lines.extend([("id", id, &row.id)].into_iter().chain(columns).map(|(field, text, value)| {
                MappingLine {
                    object: row.name.clone(),
                    field: field.to_owned(),
                    kind: value.kind.to_string(),
                    expression: text.split_whitespace().collect::<Vec<_>>().join(" "),
                    source_fields: value.origins.clone(),
                }
            }));
        }
        lines
    }
}
