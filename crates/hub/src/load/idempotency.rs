//! A request that repeats an `Idempotency-Key` gets the first one's load.

use duebridge_engine::store::Changes;
use ring::digest::{Context, SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{Load, Request};
use crate::error::{Error, Result};
use crate::pool::{Pool, Space};
use duebridge_formats::Spool;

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
}

impl Load {
    pub(crate) fn stored_idempotency_key(&self) -> Option<String> {
        Some(stored_key(self.feed.as_ref()?, self.idempotency_key.as_ref()?))
    }
}

impl Pool {
    pub(super) fn record_claim(&self, claim: &Claim, load: &Load, changes: &mut Changes) -> Result<()> {
        let used = KeyUse { load: load.load_id, fingerprint: claim.fingerprint.clone() };
        changes.then(&self.space(Space::Keys)).put(&claim.stored_key, &serde_json::to_vec(&used)?);
        Ok(())
    }

    pub(super) fn earlier_load(&self, claim: Option<&Claim>) -> Result<Option<Load>> {
        let Some(claim) = claim else { return Ok(None) };
        match self.get::<KeyUse>(Space::Keys, &claim.stored_key)? {
            Some(used) if used.fingerprint == claim.fingerprint => self.entry(used.load),
            Some(_) => Err(Error::KeyReused),
            None => Ok(None),
        }
    }
}
