use duebridge_config::Status;
use duebridge_control_api::MoveKind;
use duebridge_http_server::{Page, Paging};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::read_record;
use crate::db::{Database, Row, Sql, params};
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
        /// Of a pause.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<String>, format = DateTime)]
        until: Option<Timestamp>,
    },
    /// A pause has a new reason or end.
    PauseChanged {
        reason: Option<String>,
        #[schema(value_type = Option<String>, format = DateTime)]
        until: Option<Timestamp>,
    },
    /// What an employee said of a new address.
    Moved {
        kind: MoveKind,
    },
    TokenIssued {
        token: TokenMention,
    },
    TokenRevoked {
        token: TokenMention,
    },
    DraftDeleted {
        data_handler_id: String,
    },
    /// By OpenID Connect.
    SignedIn {
        /// The provider's id of the person.
        subject: String,
    },
    /// The data handler's runs use another version of its variant from now on.
    VariantChanged {
        variant: String,
        version: u32,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct TokenMention {
    pub id: String,
    pub role: String,
    pub name: Option<String>,
    pub data_handler_id: Option<String>,
}

/// Stands for the handler in the events of the control plane as a whole.
pub(super) const AUDIT: &str = "";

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
        actor.may_on(Action::Read, id)?;
        self.db.read(|sql| read_record(sql, id))?;
        self.page(id, paging)
    }

    /// Tokens, sign-ins and deleted drafts.
    pub(crate) fn audit(&self, actor: &Actor, paging: &Paging) -> Result<Page<Event>> {
        actor.may(Action::Read)?;
        actor.has_all_projects()?;
        self.page(AUDIT, paging)
    }

    fn page(&self, id: &str, paging: &Paging) -> Result<Page<Event>> {
        let before = paging.position()?.unwrap_or(i64::MAX);
        let select =
            "SELECT seq, body FROM control_events WHERE handler = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3";
        let read = |row: Row| Ok((row.get::<i64>(0)?, row.json(1)?));
        Ok(paging.page(self.db.read(|sql| sql.all(select, params![id, before, paging.limit() + 1], read))?))
    }
}
