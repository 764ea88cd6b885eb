//! What the Loader's reply looks like. A name with points may be a path into nested objects.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;
use crate::rules::{check_path, one_line, within};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplyForm {
    /// How many rows were accepted, or which, and a list of the rejected.
    #[default]
    Counts,
    /// A list with a result for each row.
    Results,
    /// A success means that every row was stored.
    Status,
}

/// The field names in the Loader's request and reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApiNames {
    pub rows: String,
    pub id: String,
    pub deleted: String,
    pub accepted: String,
    pub rejected: String,
    pub rejected_id: String,
    pub code: String,
    pub message: String,
}

/// How a reply speaks of single rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultSettings {
    /// The list of results, unless the reply is that list itself.
    pub list: String,
    /// A result's outcome.
    pub status: String,
    /// The outcomes that mean stored, besides `true` and 200 to 299.
    pub stored: Vec<String>,
    /// A row's place in the batch, for a reply that gives this in place of its id.
    pub index: Option<String>,
    /// The index of a batch's first row.
    #[schema(maximum = 1)]
    pub first_index: usize,
}

/// How the Loader says that it will store a batch later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobSettings {
    /// The reply's field with the job's address, or with its id if `path` is given. Without it, `Location` is used.
    pub address: Option<String>,
    /// Follows the Loader's address. `{job}` stands for the job's id.
    pub path: Option<String>,
    /// The reply's field with the job's state.
    pub state: String,
    pub pending: Vec<String>,
    pub done: Vec<String>,
    pub failed: Vec<String>,
    /// How long one run waits for a job. The next run goes on asking.
    #[schema(minimum = 1, maximum = 86400)]
    pub timeout_seconds: u32,
}

fn words(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}

impl Default for ApiNames {
    fn default() -> Self {
        let [rows, id, deleted, accepted, rejected, rejected_id, code, message] =
            ["rows", "id", "deleted", "accepted", "rejected", "id", "code", "message"].map(String::from);
        Self { rows, id, deleted, accepted, rejected, rejected_id, code, message }
    }
}

impl Default for ResultSettings {
    fn default() -> Self {
        let stored = words("ok success stored created updated upserted unchanged deleted");
        Self { list: "results".into(), status: "status".into(), stored, index: None, first_index: 0 }
    }
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            address: None,
            path: None,
            state: "status".into(),
            pending: words(
                "queued pending scheduled submitted waiting started running processing validating in_progress",
            ),
            done: words("done ok complete completed finished success succeeded"),
            failed: words("failed failure error aborted rolled_back canceled cancelled"),
            timeout_seconds: 1800,
        }
    }
}

impl ApiNames {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        let Self { rows, id, deleted, accepted, rejected, rejected_id, code, message } = self;
        let fields = ["rows", "id", "deleted", "accepted", "rejected", "rejected_id", "code", "message"];
        for (field, name) in
            fields.into_iter().zip([rows, id, deleted, accepted, rejected, rejected_id, code, message])
        {
            invalid.check(field, one_line(name, 64));
        }
        invalid.require(id != deleted, "deleted", "must differ from `id`");
        invalid.require(accepted != rejected, "rejected", "must differ from `accepted`");
        invalid.into_result()
    }
}

fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    names.into_iter().try_for_each(|name| one_line(name, 64))
}

impl ResultSettings {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.check("list", one_line(&self.list, 64));
        invalid.check("status", one_line(&self.status, 64));
        invalid.check("stored", check_names(&self.stored));
        invalid.check("index", check_names(&self.index));
        invalid.check("first_index", within(self.first_index, 0..=1));
        invalid.into_result()
    }
}

impl JobSettings {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.check("address", check_names(&self.address));
        invalid.check("state", one_line(&self.state, 64));
        invalid.check("timeout_seconds", within(self.timeout_seconds, 1..=86_400));
        for (field, states) in [("pending", &self.pending), ("done", &self.done), ("failed", &self.failed)] {
            invalid.check(field, check_names(states));
        }
        if let Some(path) = &self.path {
            invalid.check("path", check_path(path, "{job}"));
            invalid.require(self.address.is_some(), "address", "must name the field that holds the job's id");
        }
        invalid.into_result()
    }
}
