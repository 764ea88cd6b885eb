//! The raw type that the run itself gives: for each company code, the time up to which the Loader is complete.

use duebridge_control_api::ReasonKind;
use duebridge_engine::store::WriteBatch;
use duebridge_engine::{Content, Error, Load};
use duebridge_model::{Model, RawType, RawTypeId, Record, RowTypeId, Value};

use crate::Host;
use crate::workspace::Workspace;

const NAME: &str = "sync_status";

pub(crate) fn is_raw_type(raw: &RawType) -> bool {
    raw.name == NAME && raw.odata.is_none()
}

pub(crate) fn is_object(model: &Model, row_type: RowTypeId) -> bool {
    model.rows[row_type].source.is_some_and(|raw| is_raw_type(&model.raws[raw]))
}

/// Loads a raw item for each company code that this run has completed. Any other keeps its earlier time.
pub(crate) fn load(host: &Host, workspace: &mut Workspace, raw_type: RawTypeId) -> Result<(), Error> {
    let Workspace { run, state, .. } = &*workspace;
    let raw = &workspace.model().raws[raw_type];
    // A row of which the company code is not known may belong to any.
    let is_overstated = |code: &str| {
        let mut rows = run.manifests.iter().flat_map(|manifest| &manifest.overstated);
        rows.any(|rows| rows.company_code == code || rows.company_code.is_empty())
    };
    let reasons = run.manifests.iter().flat_map(|manifest| &manifest.reasons);
    let undelivered =
        reasons.filter(|reason| reason.kind != ReasonKind::Rule).map(|reason| reason.count as i64).sum();
    let configured = &host.config.company_codes;
    let codes = configured.iter().chain(state.company_codes.iter().filter(|_| configured.is_empty()));
    let record = |code: &String| -> Record {
        let mut values = vec![Value::Absent; raw.record.width()];
        for field in &raw.fields {
            values[field.slot] = match &*field.name {
                "company_code" => Value::text(code),
                "complete_until" => Value::Timestamp(run.to),
                "undelivered_rows" => Value::Integer(undelivered),
                _ => Value::Null,
            };
        }
        values.into()
    };
    let records: Vec<Record> =
        codes.filter(|code| run.failures.is_empty() && !is_overstated(code)).map(record).collect();
    workspace.state.load += 1;
    let load = Load {
        sequence: workspace.state.load,
        arrival: workspace.state.arrival,
        run_id: workspace.run.id.clone(),
        publishing: None,
    };
    let content = Content::Records { raw_type, records: Box::new(records), gone: Vec::new() };
    workspace.pipeline.load(&load, content, workspace.checkpoint(WriteBatch::default())?)
}
