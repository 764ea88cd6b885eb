//! What a pool has left to do, read from the store.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::items::Status;
use crate::load::Load;
use crate::outlet::Outlet;
use crate::pool::Pool;

/// What a pool has left to do.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Pool)]
pub(crate) struct PoolStatus {
    pub name: String,
    pub feeds: Vec<String>,
    /// Raw items that wait to be composed.
    pub pending: u64,
    /// When the oldest of them arrived.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub pending_since: Option<Timestamp>,
    pub targets: BTreeMap<String, TargetStatus>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct TargetStatus {
    /// Whether a publication has anything to do or is under way.
    pub pending: bool,
    /// Batches that the target has not answered yet.
    pub outbox: u64,
    pub held: u64,
    pub rejected: u64,
    pub conflict: u64,
    pub unmappable: u64,
    /// Why the last publication failed.
    pub error: Option<String>,
}

impl Pool {
    pub(crate) fn status(&self) -> Result<PoolStatus> {
        // The queue comes first, so that work on its way from there to a target is never missed.
        let (pending, oldest) = (self.pending()?, self.queue().next().transpose()?);
        let oldest = oldest.map(|waiting| self.entry::<Load>(waiting.load)).transpose()?.flatten();
        let targets =
            self.outlets.iter().map(|outlet| Ok((outlet.name.clone(), self.target_status(outlet)?)));
        Ok(PoolStatus {
            name: self.name.clone(),
            feeds: self.config.feeds.clone(),
            pending,
            pending_since: oldest.map(|load| load.arrived_at),
            targets: targets.collect::<Result<_>>()?,
        })
    }

    fn target_status(&self, outlet: &Outlet) -> Result<TargetStatus> {
        let mut status = TargetStatus {
            pending: self.has_work(outlet)?,
            outbox: outlet.ledgers.publisher()?.outbox.len() as u64,
            error: self.last_pass(outlet)?.error,
            ..TargetStatus::default()
        };
        for &row_type in &outlet.rows {
            for entry in outlet.troubled(row_type, None) {
                for row in &entry?.1 {
                    match Status::of(row) {
                        Status::Held => status.held += 1,
                        Status::Rejected => status.rejected += 1,
                        Status::Conflict => status.conflict += 1,
                        _ => status.unmappable += 1,
                    }
                }
            }
        }
        Ok(status)
    }
}
