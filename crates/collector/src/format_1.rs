//! Migrates the state that 0.1.0 stored.

use duebridge_config::DesiredState;
use duebridge_control_api::Mapping;
use duebridge_engine::store::Store;
use duebridge_engine::{Error, PipelineState};
use duebridge_model::{Model, RowTypeId};
use serde_json::{Map, Value, json};

use crate::state::{POOL, State, TARGET};

/// Marks a scope that [`scope`] can recognize.
pub(crate) const SCOPE_PREFIX: &str = "format 1: ";

/// A run that was under way goes on from the start of its current object.
pub(crate) fn migrate(mut state: Value) -> Value {
    for path in ["/scope", "/full_read/scope", "/run/scope"] {
        if let Some(Value::String(scope)) = state.pointer_mut(path) {
            scope.insert_str(0, SCOPE_PREFIX);
        }
    }
    // A full read's positions have moved into the OData source's cursors.
    let full = &state["full_read"];
    let cursor = |position: Value| json!({"full_read": {"position": position, "detects_deletes": full["sweep"] == true}});
    let done = full["done"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut cursors: Map<String, Value> = done.map(|raw| (raw.to_owned(), cursor(json!("end")))).collect();
    if let Some(raw) = full["reading"][0].as_str() {
        cursors.insert(raw.to_owned(), cursor(json!({"page": full["reading"][1]})));
    }
    state["cursors"] = cursors.into();
    state
}

/// The stored mapping as its rows were rendered. In a state of 0.1.0, `extends` meant the `s4-fica` of that release.
pub(crate) fn as_rendered(store: &dyn Store, stored: Mapping) -> Result<Mapping, Error> {
    let is_old = State::format_of(&PipelineState::load(store, POOL, TARGET)?)? == 1;
    let Some(base) = is_old.then(|| Model::base_of(&stored.model)).flatten().filter(|base| base == "s4-fica")
    else {
        return Ok(stored);
    };
    let bases = [(base, include_str!("format_1_s4_fica.toml").to_owned())];
    Ok(match Model::compile_among(&stored.variant, &stored.model, &bases) {
        Ok(model) => Mapping { model: model.show(), ..stored },
        Err(_) => stored,
    })
}

/// The scope that 0.1.0 stored for these settings. It also covered how rows are rendered.
pub(crate) fn scope(config: &DesiredState, model: &Model, rows: &[RowTypeId]) -> String {
    let mut codes = config.company_codes.clone();
    codes.sort();
    let rows: Vec<usize> = rows.iter().map(|row| row.index()).collect();
    let scope = json!([model.fingerprint(), codes, rows, config.sap.start_date]);
    format!("{SCOPE_PREFIX}{:016x}", twox_hash::XxHash3_64::oneshot(scope.to_string().as_bytes()))
}
