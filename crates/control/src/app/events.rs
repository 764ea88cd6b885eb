use duebridge_config::Status;
use duebridge_http_server::{Page, Paging};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::read_record;
use crate::db::{Database, Sql, params};
use crate::error::Result;
use crate::{Action, Actor};

/// Who changed what, and when.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Event {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The token's name, or else its id.
    pub actor: String,
    pub role: String,
    pub token_id: Option<String>,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Change {
    Created,
    /// `fields` are paths such as `sap.page_size`.
    RecordChanged {
        revision: u64,
        fields: Vec<String>,
    },
    StatusChanged {
        from: Status,
        to: Status,
    },
    /// The data handler's runs use another version of its variant from now on.
    VariantChanged {
        variant: String,
        version: u32,
    },
}

impl Event {
    pub(super) fn record(
        sql: Sql,
        handler: &str,
        actor: &Actor,
        at: Timestamp,
        change: Change,
    ) -> Result<()> {
        let token_id = Some(actor.token_id.clone()).filter(|id| !id.is_empty());
        let event = Self { at, actor: actor.name.clone(), role: actor.role.to_string(), token_id, change };
        let insert = "INSERT INTO control_events (handler, body) VALUES ($1, $2)";
        sql.run(insert, params![handler, &serde_json::to_string(&event)?])
    }
}

pub(crate) struct Events {
    pub(super) db: Database,
}

impl Events {
    pub(crate) fn list(&self, actor: &Actor, id: &str, paging: &Paging) -> Result<Page<Event>> {
        actor.may(Action::Read)?;
        let before = paging.position()?.unwrap_or(i64::MAX);
        let rows = self.db.read(|sql| {
            read_record(sql, id)?;
            let select = "SELECT seq, body FROM control_events WHERE handler = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3";
            sql.all(select, params![id, before, paging.limit() + 1], |row| Ok((row.get::<i64>(0)?, row.json(1)?)))
        })?;
        Ok(paging.page(rows))
    }
}
