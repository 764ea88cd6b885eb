//! The rows that the Loader holds, and the checks between them.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;
use rust_decimal::Decimal;
use serde_json::Value;

use super::options::{LoaderOptions, Strictness};
use super::record::{Rejection, Violation};
use super::rules::{self, Fields};
use crate::oracle::{Rows, Total, totals};

#[derive(Debug, Default)]
struct Held {
    /// Empty unless rows are kept.
    json: Box<str>,
    /// In the order of the object's references; empty for none.
    parents: [CompactString; 2],
    children: u32,
    /// Company code, currency and open amount of an open receivable.
    open: Option<(CompactString, CompactString, Decimal)>,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    objects: BTreeMap<String, HashMap<CompactString, Held>>,
}

/// Why a row is refused, and the breach of protocol that this shows, if any.
pub(super) type RowError = (Rejection, Option<Violation>);

fn row_error(id: &str, code: &'static str, message: String, violation: Option<Violation>) -> RowError {
    (Rejection { id: id.to_owned(), code, message }, violation)
}

impl Ledger {
    pub fn count(&self, object: &str) -> usize {
        self.objects.get(object).map_or(0, HashMap::len)
    }

    pub fn row(&self, object: &str, id: &str) -> Option<Value> {
        self.held(object, id).map(|held| serde_json::from_str(&held.json).unwrap_or_default())
    }

    pub fn rows(&self, object: &str) -> Rows {
        let ids = self.objects.get(object).into_iter().flat_map(HashMap::keys);
        ids.filter_map(|id| Some((id.to_string(), self.row(object, id)?))).collect()
    }

    pub fn open_totals(&self) -> Vec<Total> {
        let open =
            self.objects.get("open_items").into_iter().flat_map(HashMap::values).flat_map(|held| &held.open);
        totals(
            open.map(|(company_code, currency, amount)| (company_code.as_str(), currency.as_str(), *amount)),
        )
    }

    fn held(&self, object: &str, id: &str) -> Option<&Held> {
        self.objects.get(object)?.get(id)
    }

    fn check_writable(&self, object: &str, id: &str, options: &LoaderOptions) -> Result<(), RowError> {
        if options.strictness == Strictness::CreateOnly && self.held(object, id).is_some() {
            let message = "this Loader can create a row, but not change or delete it".to_owned();
            return Err(row_error(id, "already_exists", message, Some(Violation::ChangedAfterCreation)));
        }
        Ok(())
    }

    /// Deleting a row that is not there succeeds, as a repeated delete must.
    pub fn delete(&mut self, object: &str, id: &str, options: &LoaderOptions) -> Result<(), RowError> {
        self.check_writable(object, id, options)?;
        if let Some(held) = self.held(object, id).filter(|held| held.children > 0) {
            let message = format!("{} rows still name this one; delete them first", held.children);
            return Err(row_error(id, "has_children", message, Some(Violation::ParentDeletedFirst)));
        }
        if let Some(old) = self.objects.get_mut(object).and_then(|rows| rows.remove(id)) {
            self.count_children(object, &old.parents, -1);
        }
        Ok(())
    }

    pub fn upsert(
        &mut self,
        object: &str,
        id: &str,
        row: &Fields,
        options: &LoaderOptions,
    ) -> Result<(), RowError> {
        self.check_writable(object, id, options)?;
        if let Some(field) = rules::missing_field(object, row, options.strictness) {
            return Err(row_error(id, "missing_field", format!("{field} is required"), None));
        }
        if let Some((field, form)) = rules::malformed_field(row) {
            return Err(row_error(
                id,
                "invalid_field",
                format!("{field} must be {form}"),
                Some(Violation::MalformedRow),
            ));
        }
        let text = |field: &str| row.get(field).and_then(Value::as_str).unwrap_or_default();
        let mut new = Held::default();
        for (slot, &(field, parent_object, code)) in new.parents.iter_mut().zip(rules::references(object)) {
            let parent = text(field);
            if parent.is_empty() || !options.objects.iter().any(|taken| taken == parent_object) {
                continue;
            }
            if self.held(parent_object, parent).is_none() {
                let message = format!("{field} {parent} is not in {parent_object}");
                return Err(row_error(id, code, message, Some(Violation::ChildBeforeParent)));
            }
            *slot = parent.into();
        }
        if object == "open_items" && matches!(text("status"), "open" | "in_installment_plan") {
            let amount = row.get("open_amount").and_then(rules::amount).unwrap_or_default();
            new.open = Some((text("company_code").into(), text("currency").into(), amount));
        }
        if options.keep_rows {
            new.json = serde_json::to_string(row).unwrap_or_default().into();
        }
        self.count_children(object, &new.parents, 1);
        let slot = self.objects.entry(object.to_owned()).or_default().entry(id.into()).or_default();
        new.children = slot.children;
        let old = std::mem::replace(slot, new);
        self.count_children(object, &old.parents, -1);
        Ok(())
    }

    fn count_children(&mut self, object: &str, parents: &[CompactString], change: i32) {
        for (parent, (_, parent_object, _)) in parents.iter().zip(rules::references(object)) {
            if let Some(held) = self.objects.get_mut(*parent_object).and_then(|rows| rows.get_mut(parent)) {
                held.children = held.children.saturating_add_signed(change);
            }
        }
    }
}
