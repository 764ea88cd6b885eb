//! Saving the description of a handler, new or existing.

use axum::response::Response;
use duebridge_config::{DEFAULT_OBJECTS, DesiredState, Invalid, Status};
use serde_json::{Value, json};

use super::form::Typed;
use super::handler::{self, path};
use super::merge::{Merged, merge};
use super::moves::{self, is_move};
use super::settings_page::{Form, base};
use super::visit::{Visit, address, go_to};
use crate::Handler;
use crate::app::id_from;
use crate::error::{Error, Result};

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load_if_named(visit)?;
    if let Some(handler) = handler.as_ref().filter(|handler| handler.record.is_hub) {
        return Ok(super::hub::settings(visit, handler));
    }
    let typed = Typed::of_record(&base(handler.as_ref()));
    let untouched = Merged { began: typed.clone(), typed, conflicts: Vec::new() };
    Form::new(visit, handler.as_ref(), untouched, Invalid::default())?.page()
}

pub(super) fn save(visit: &Visit) -> Result<Response> {
    loop {
        match try_to_save(visit) {
            // Somebody saved between the read and the write, and the edit is laid over theirs.
            Err(Error::Stale { .. }) => {}
            other => return other,
        }
    }
}

fn try_to_save(visit: &Visit) -> Result<Response> {
    let handler = handler::load_if_named(visit)?;
    let record = base(handler.as_ref());
    let (mut typed, stored) = (Typed::of_form(visit), Typed::of_record(&record));
    if handler.is_some() {
        typed.set("id", &record.id);
    }
    let is_current = visit.field("revision").parse().ok() == record.revision;
    let began = Typed::decoded(visit.field("began")).or_else(|| is_current.then(|| stored.clone()));
    let consents = visit.fields.iter().filter(|(name, _)| name == "replace").map(|(_, value)| value.as_str());
    let mut merged = merge(began.as_ref(), &typed, &stored, &consents.collect::<Vec<_>>());

    let mut faults =
        drop_foreign_pin(visit, began.as_ref().unwrap_or(&stored), &typed, &stored, &mut merged.typed);
    let (document, unreadable) = merged.typed.document(&record);
    faults.errors.extend(unreadable.errors);
    let checked = DesiredState::unchecked(document.clone()).and_then(|record| record.validate_draft());
    faults.errors.extend(checked.err().unwrap_or_default().errors);
    let moved = moves::answer(visit, &merged.typed);
    let is_move = is_move(handler.as_ref(), &merged.typed, &stored);
    let is_settled = faults.errors.is_empty() && merged.conflicts.is_empty() && (!is_move || moved.is_some());

    if is_settled && visit.given("preview").is_none() {
        let (saved, tab, done) = match handler {
            Some(_) => {
                let (revision, moved) = (record.revision.as_slice(), moved.filter(|_| is_move));
                let saved =
                    visit.app.handlers.update(&visit.actor, &record.id, document, Some(revision), moved);
                if moved.is_some() { (saved, "/requests", "moved") } else { (saved, "/settings", "saved") }
            }
            None => (create_once(visit, document), "", "created"),
        };
        faults = match saved {
            Ok(handler) => return Ok(go_to(&address(&(path(&handler) + tab), [("done", done)]))),
            Err(Error::Invalid(invalid)) => invalid,
            Err(Error::Exists) => Invalid::at("id", "is taken; choose another"),
            Err(error) => return Err(error),
        };
    }
    merged.typed.withhold(&faults);
    Form::new(visit, handler.as_ref(), merged, faults)?.page()
}

/// A version's number means something only for the variant that it was entered for.
fn drop_foreign_pin(
    visit: &Visit,
    began: &Typed,
    typed: &Typed,
    stored: &Typed,
    merged: &mut Typed,
) -> Invalid {
    const PIN: &str = "variant_version";
    let pin = merged.get(PIN).to_owned();
    let meant_for = if pin != typed.get(PIN) {
        stored.get("variant")
    } else if pin != began.get(PIN) || visit.given("pin_is_new").is_some() {
        typed.get("variant")
    } else {
        began.get("variant")
    };
    let is_stored = pin == stored.get(PIN) && merged.get("variant") == stored.get("variant");
    if pin.is_empty() || is_stored || meant_for == merged.get("variant") {
        return Invalid::default();
    }
    merged.set(PIN, "");
    Invalid::at(
        PIN,
        format!(
            "was {pin}, which meant `{meant_for}`. Enter a version of the new variant, or leave it empty to follow the live version"
        ),
    )
}

/// Creates a draft, or finds the one that the first half of a double click has just created.
pub(super) fn create_once(visit: &Visit, mut document: Value) -> Result<Handler> {
    if document["id"].as_str().is_none_or(str::is_empty) {
        document["id"] = id_from(document["name"].as_str().unwrap_or_default(), &visit.seed()?).into();
    }
    match visit.app.handlers.create(&visit.actor, document.clone()) {
        Err(Error::Exists) => {
            let wanted = DesiredState::unchecked(document)?;
            let found = visit.app.handlers.get(&visit.actor, &wanted.id).map_err(|_| Error::Exists)?;
            let DesiredState { status, revision, created_at, updated_at, .. } = found.record;
            let objects = found.record.objects.clone();
            let objects = if wanted.objects == DEFAULT_OBJECTS { objects } else { wanted.objects.clone() };
            let wanted = DesiredState {
                status,
                revision,
                created_at,
                updated_at,
                objects,
                control_plane_url: None,
                ..wanted
            };
            let is_twin =
                status == Some(Status::Draft) && revision == Some(1) && json!(wanted) == json!(found.record);
            if is_twin { Ok(found) } else { Err(Error::Exists) }
        }
        other => other,
    }
}
