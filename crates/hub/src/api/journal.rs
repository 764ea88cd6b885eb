//! What was sent to a target.

use axum::Json;
use duebridge_engine::JournalEntry;
use duebridge_http_server::{PathParams, Problem};
use duebridge_model::{RowTypeId, TypeId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::app::{InPool, PoolPath, on_own_thread, position};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RowPath {
    /// One of the pool's targets.
    #[param(example = "loader")]
    target: String,
    /// One of the model's row types.
    #[param(example = "debtors")]
    object: String,
    /// The row's id, with or without leading zeros.
    id: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SentVersion {
    #[schema(value_type = String, format = DateTime)]
    sent_at: Timestamp,
    /// The same for all that one publication has sent to this target.
    run_id: String,
    /// It changes with the model.
    model_fingerprint: String,
    idempotency_key: String,
    /// `stored`, `rejected`, or `unknown` if the target's answer left that open.
    #[schema(value_type = String, example = "stored")]
    outcome: duebridge_engine::Outcome,
    /// The target's own, for a rejection.
    code: Option<String>,
    message: Option<String>,
    /// The load that had last changed the row's item.
    load: Option<u64>,
    row: serde_json::Value,
}

impl From<JournalEntry> for SentVersion {
    fn from(entry: JournalEntry) -> Self {
        let JournalEntry { sent_at, run_id, variant, idempotency_key, outcome, rejection, load, row, .. } =
            entry;
        let ((code, message), load) = (rejection.unzip(), load.map(|(number, _)| number));
        Self {
            sent_at,
            run_id,
            model_fingerprint: variant.fingerprint,
            idempotency_key,
            outcome,
            code,
            message,
            load,
            row,
        }
    }
}

/// List each version of a row that was sent to a target, oldest first
#[utoipa::path(
    get, path = "/api/pools/{pool}/journal/{target}/{object}/{id}", tag = "publications", params(PoolPath, RowPath),
    responses((status = 200, description = "The versions of the last `journal_days`", body = Vec<SentVersion>)),
)]
pub(super) async fn list_versions(
    InPool(pool): InPool,
    PathParams(RowPath { target, object, id }): PathParams<RowPath>,
) -> Result<Json<Vec<SentVersion>>, Problem> {
    let targets = pool.publications.targets.clone();
    let target = position("target", &target, targets.iter().map(|target| target.name.as_str()))?;
    let row_type =
        RowTypeId::at(position("row type", &object, pool.items.model().rows.iter().map(|row| &*row.name))?);
    let read =
        move || Ok(targets[target].ledgers.journal(row_type).entries(&mut |_, row| row.has_id(&id))?);
    Ok(Json(on_own_thread(read).await?.into_iter().map(Into::into).collect()))
}
