//! Takes one request's body in, whole or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_formats::Spool;

use super::body::{Body, Request};
use super::builder::LoadBuilder;
use super::duplicates::Duplicates;
use super::entry::{Load, Source};
use super::idempotency::Claim;
use super::mapping::Mapping;
use crate::error::Result;
use crate::history::History;
use crate::leases::NamedLease;
use crate::metrics::Metrics;
use crate::queue::Staging;
use crate::signal::{News, Signal};

/// The way into one pool.
pub(crate) struct Ingest {
    pub mapping: Mapping,
    pub history: History,
    /// Looking for a repeat and writing the load must be one step, or two repeats could both pass.
    pub lease: NamedLease,
    /// The folder for bodies on their way in.
    pub spool: PathBuf,
    pub max_body_mib: u64,
    pub signal: Arc<Signal>,
    pub metrics: Arc<Metrics>,
}

impl Ingest {
    /// Returns once the load is durable. `body` is unpacked already.
    pub(crate) fn load(&self, request: &Request, body: &mut Spool) -> Result<Load> {
        let model = &self.mapping.model;
        let records = &self.history.records;
        let raw_type = request.raw_type.map(|raw_type| model.raws[raw_type].name.clone());
        let claim = Claim::of(request, raw_type.as_deref(), body)?;
        if let Some(earlier) = self.earlier_load(claim.as_ref())? {
            return Ok(earlier);
        }
        let mut body = Body::open(body, request, model)?;
        // It goes round again only if another request has loaded one of the same IDocs meanwhile.
        loop {
            let number = self.history.next_number::<Load>()?;
            let mut builder = LoadBuilder {
                load: Load {
                    feed: Some(request.feed.clone()),
                    raw_type: raw_type.clone(),
                    idempotency_key: request.idempotency_key.clone(),
                    ..Load::new(number, if raw_type.is_some() { Source::Items } else { Source::Idocs })
                },
                staging: Staging::new(records, &self.spool, number),
                duplicates: Duplicates::new(&self.history),
                mapper: self.mapping.of_load(number, &request.conventions),
            };
            body.describe(&mut builder.load);
            body.read(|parsed| builder.take(parsed))?;
            if let Some(load) = self.commit(builder, claim.as_ref())? {
                return Ok(load);
            }
        }
    }

    fn earlier_load(&self, claim: Option<&Claim>) -> Result<Option<Load>> {
        claim.map_or(Ok(None), |claim| claim.earlier_load(&self.history))
    }

    /// Gives `None` if one of the load's IDocs has been loaded meanwhile.
    fn commit(&self, builder: LoadBuilder<'_>, claim: Option<&Claim>) -> Result<Option<Load>> {
        let LoadBuilder { load, mut staging, duplicates, .. } = builder;
        let records = &self.history.records;
        staging.seal(&self.mapping.model)?;
        let exclusive = claim.is_some() || duplicates.has_queued();
        let held = exclusive.then(|| self.lease.wait()).transpose()?;
        if let Some(earlier) = self.earlier_load(claim)? {
            return Ok(Some(earlier));
        }
        if duplicates.is_overtaken()? {
            return Ok(None);
        }
        let mut changes = staging.finish(self.history.clock.now())?;
        self.history.record(&load, &mut changes)?;
        duplicates.record(&mut changes)?;
        if let Some(claim) = claim {
            claim.record(records, &load, &mut changes)?;
        }
        records.store.write(held.as_ref().map(|held| &held.lease), &changes)?;
        self.signal.announce(News::Loaded);
        self.metrics.loaded(&records.pool, load.count, load.set_aside, load.duplicates);
        if load.set_aside > 0 {
            let message = "raw items were set aside; the pool's `set-aside` route says why";
            tracing::warn!(pool = records.pool, load = load.load_id, count = load.set_aside, "{message}");
        }
        Ok(Some(load))
    }
}
