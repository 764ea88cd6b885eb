//! A request that repeats an `Idempotency-Key` gets the first one's load.

use duebridge_engine::store::WriteBatch;
use duebridge_formats::Spool;
use ring::digest::{Context, SHA256, digest};
use serde::{Deserialize, Serialize};

use super::body::Request;
use super::entry::Load;
use crate::error::{Error, Result};
use crate::history::History;
use crate::records::{Keyspace, Records};

/// One request's claim to an idempotency key.
pub(super) struct Claim {
    stored_key: String,
    /// Of the raw type and the body.
    fingerprint: String,
}

/// What is stored under a key.
#[derive(Serialize, Deserialize)]
struct KeyUse {
    load: u64,
    fingerprint: String,
}

fn stored_key(feed: &str, key: &str) -> String {
    format!("{feed}/{}", hex::encode(digest(&SHA256, key.as_bytes())))
}

impl Claim {
    /// `None` if the request has no key.
    pub(super) fn of(request: &Request, raw_type: Option<&str>, body: &mut Spool) -> Result<Option<Self>> {
        let Some(key) = &request.idempotency_key else { return Ok(None) };
        let mut hash = Context::new(&SHA256);
        hash.update(format!("{}\n", raw_type.unwrap_or_default()).as_bytes());
        body.blocks(|block| {
            hash.update(block);
            Ok(())
        })?;
        Ok(Some(Self { stored_key: stored_key(&request.feed, key), fingerprint: hex::encode(hash.finish()) }))
    }

    pub(super) fn record(&self, records: &Records, load: &Load, changes: &mut WriteBatch) -> Result<()> {
        let used = KeyUse { load: load.load_id, fingerprint: self.fingerprint.clone() };
        records.put(Keyspace::Keys, &self.stored_key, &used, changes)
    }

    pub(super) fn earlier_load(&self, history: &History) -> Result<Option<Load>> {
        match history.records.get::<KeyUse>(Keyspace::Keys, &self.stored_key)? {
            Some(used) if used.fingerprint == self.fingerprint => history.entry(used.load),
            Some(_) => Err(Error::KeyReused),
            None => Ok(None),
        }
    }
}

pub(crate) fn forget_key(records: &Records, load: &Load, changes: &mut WriteBatch) {
    if let (Some(feed), Some(key)) = (&load.feed, &load.idempotency_key) {
        changes.then(&records.keyspace(Keyspace::Keys)).delete(&stored_key(feed, key));
    }
}
