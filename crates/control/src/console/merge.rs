//! Lays one person's edit over a record that a colleague may have changed meanwhile.

use super::form::{self, Field, Typed};

pub(super) struct Merged {
    /// The stored record with the person's own changes.
    pub typed: Typed,
    /// What the next attempt is compared with. It keeps a conflict's old value, so that sending the form again
    /// meets that conflict again.
    pub began: Typed,
    /// The fields that both have changed, differently.
    pub conflicts: Vec<&'static Field>,
}

/// How a form says that this stored value, and no later one, may be replaced.
pub(super) fn consent(field: &Field, stored: &Typed) -> String {
    format!("{}={}", field.path, stored.get(field.path))
}

/// `began` is the form as it was loaded. Without it, nobody can tell who has changed a field.
pub(super) fn merge(began: Option<&Typed>, typed: &Typed, stored: &Typed, consents: &[&str]) -> Merged {
    let mut merged = Merged { typed: stored.clone(), began: stored.clone(), conflicts: Vec::new() };
    let has_changed = |form: &Typed, field: &Field| began.is_none_or(|began| !began.agrees(form, field));
    for field in form::fields().filter(|field| has_changed(typed, field) && !typed.agrees(stored, field)) {
        merged.typed.set(field.path, typed.get(field.path));
        if has_changed(stored, field) && !consents.contains(&consent(field, stored).as_str()) {
            merged.began.set(field.path, began.map_or("", |began| began.get(field.path)));
            merged.conflicts.push(field);
        }
    }
    merged
}
