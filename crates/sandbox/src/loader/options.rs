//! Which Loader to play.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::http::{Reply, Request};
use crate::oracle::OBJECTS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strictness {
    /// Demands each object's required fields. A debtor needs only a name.
    Standard,
    /// Also rejects a debtor without postal code, city and country, and takes it once it has them.
    RejectsPartial,
    /// Demands no field but the id.
    AcceptsPartial,
    /// As `RejectsPartial`, and rejects any change to a row that it has, deletes included.
    CreateOnly,
}

/// The names in request and reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Envelope {
    /// Below the Loader's URL, with `{object}` in it.
    pub path: String,
    /// What stands for `{object}`, where that is not the object's name.
    pub object_names: BTreeMap<String, String>,
    pub auth_header: String,
    /// What comes before the token.
    pub auth_prefix: String,
    pub idempotency_header: String,
    pub rows: String,
    pub id: String,
    pub deleted: String,
    pub accepted: String,
    pub rejected: String,
    pub rejected_id: String,
    pub rejected_code: String,
    pub rejected_message: String,
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            path: "/batches/{object}".to_owned(),
            object_names: BTreeMap::new(),
            auth_header: "Authorization".to_owned(),
            auth_prefix: "Bearer ".to_owned(),
            idempotency_header: "Idempotency-Key".to_owned(),
            rows: "rows".to_owned(),
            id: "id".to_owned(),
            deleted: "deleted".to_owned(),
            accepted: "accepted".to_owned(),
            rejected: "rejected".to_owned(),
            rejected_id: "id".to_owned(),
            rejected_code: "code".to_owned(),
            rejected_message: "message".to_owned(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoaderOptions {
    /// The objects it takes. A parent of a kind that is not listed is not checked, and an object of
    /// your own needs only an id.
    pub objects: Vec<String>,
    pub strictness: Strictness,
    pub envelope: Envelope,
    /// A larger batch draws 413.
    pub max_rows: usize,
    /// Off for benchmarks: it still checks, counts and sums rows, but keeps only their ids.
    pub keep_rows: bool,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            objects: OBJECTS.into_iter().chain(["sync_status"]).map(str::to_owned).collect(),
            strictness: Strictness::Standard,
            envelope: Envelope::default(),
            max_rows: 5_000,
            keep_rows: true,
        }
    }
}

impl LoaderOptions {
    pub(super) fn object_at(&self, path: &str) -> Option<&str> {
        let Envelope { path: template, object_names, .. } = &self.envelope;
        let is_at = |object: &&String| {
            template.replace("{object}", object_names.get(*object).unwrap_or(object)) == path
        };
        self.objects.iter().find(is_at).map(String::as_str)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.envelope.path.starts_with('/') && self.envelope.path.contains("{object}") {
            Ok(())
        } else {
            Err("envelope.path must start with / and hold {object}, like /batches/{object}".to_owned())
        }
    }
}

impl Envelope {
    pub(super) fn check_token(&self, request: &Request<'_>) -> Result<(), Reply> {
        match request.header(&self.auth_header).and_then(|sent| sent.strip_prefix(&self.auth_prefix)) {
            Some(super::TOKEN) => Ok(()),
            _ => Err(Reply::problem(401, "unauthorized", "the token is missing or wrong")),
        }
    }
}
