//! Takes one request's body in, whole or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_formats::{Spool, Text};

use super::body::{Body, Request};
use super::builder::{LoadBuilder, Taken};
use super::duplicates::SeenIdocs;
use super::entry::{Load, Source};
use super::idempotency::Claim;
use super::mapping::Mapping;
use crate::erased::ErasedList;
use crate::error::Result;
use crate::history::History;
use crate::kept::{self, Kept, KeptBody};
use crate::leases::NamedLease;
use crate::metrics::Metrics;
use crate::queue::Staging;
use crate::records::Keyspace;
use crate::signal::{News, Signal};

/// The way into one pool.
pub(crate) struct Ingest {
    pub mapping: Mapping,
    pub history: History,
    pub seen: SeenIdocs,
    pub erased: ErasedList,
    /// Looking for a repeat and writing the load must be one step, or two repeats could both pass.
    pub lease: NamedLease,
    /// The folder for bodies on their way in.
    pub spool: PathBuf,
    pub max_body_mib: u64,
    pub signal: Arc<Signal>,
    pub metrics: Arc<Metrics>,
}

/// A load of which all is written but its last part.
struct Prepared<'a> {
    builder: LoadBuilder<'a>,
    staging: Staging<'a>,
    kept: KeptBody,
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
        let Request { conventions, hints, .. } = request;
        let mut body = Body::open(request.text(body)?, model, request.raw_type, conventions, *hints)?;
        // It goes round again only if another request has loaded one of the same IDocs, or erased an item, meanwhile.
        loop {
            let erased = self.erased.read()?;
            let number = self.history.next_number::<Load>()?;
            let mut builder = LoadBuilder {
                load: Load {
                    feed: Some(request.feed.clone()),
                    raw_type: raw_type.clone(),
                    idempotency_key: request.idempotency_key.clone(),
                    ..Load::new(number, if raw_type.is_some() { Source::Items } else { Source::Idocs })
                },
                duplicates: self.seen.of_load(number.id),
                mapper: self.mapping.of_load(number, conventions, &erased),
                erased_spans: Vec::new(),
            };
            let mut staging = Staging::new(records, &self.spool, number);
            body.describe(&mut builder.load);
            body.read(|parsed| match builder.take(&parsed)? {
                Taken::Nothing => Ok(()),
                Taken::Updates(updates) => staging.add(updates),
                Taken::SetAside(item) => staging.set_aside(&item),
            })?;
            builder.erased_spans.extend(body.erased_titles(&erased)?);
            let kept = keep(request, body.text(), &builder, &mut staging)?;
            staging.seal(model)?;
            if let Some(load) =
                self.commit(Prepared { builder, staging, kept }, erased.revision, claim.as_ref())?
            {
                return Ok(load);
            }
        }
    }

    fn earlier_load(&self, claim: Option<&Claim>) -> Result<Option<Load>> {
        claim.map_or(Ok(None), |claim| claim.earlier_load(&self.history))
    }

    /// Gives `None` if the body must be read again.
    fn commit(
        &self,
        prepared: Prepared<'_>,
        erased_revision: u64,
        claim: Option<&Claim>,
    ) -> Result<Option<Load>> {
        let Prepared { builder: LoadBuilder { load, duplicates, .. }, staging, kept } = prepared;
        let records = &self.history.records;
        let exclusive = claim.is_some() || !duplicates.taken.is_empty();
        let held = exclusive.then(|| self.lease.wait()).transpose()?;
        if let Some(earlier) = self.earlier_load(claim)? {
            return Ok(Some(earlier));
        }
        if duplicates.unrecorded()? != duplicates.taken || self.erased.revision()? != erased_revision {
            return Ok(None);
        }
        let mut changes = staging.finish(self.history.clock.now())?;
        self.history.record(&load, &mut changes)?;
        records.put(Keyspace::Kept, &kept::key(load.load_id), &Kept::Body(kept), &mut changes)?;
        self.seen.record(load.load_id, &duplicates.taken, &mut changes);
        if let Some(claim) = claim {
            claim.record(records, &load, &mut changes)?;
        }
        records.store.write(held.as_ref().map(|held| &held.lease), &changes)?;
        self.signal.announce(News::Loaded);
        self.metrics.loaded(&records.pool, load.count - load.erased, load.set_aside, load.duplicates);
        if load.set_aside > 0 {
            let message = "raw items were set aside; the pool's `set-aside` route says why";
            tracing::warn!(pool = records.pool, load = load.load_id, count = load.set_aside, "{message}");
        }
        Ok(Some(load))
    }
}

fn keep(
    request: &Request,
    text: &mut Text,
    builder: &LoadBuilder<'_>,
    staging: &mut Staging<'_>,
) -> Result<KeptBody> {
    let mut kept = KeptBody {
        is_sheet: text.is_sheet(),
        hints: request.hints,
        decimal_mark: request.conventions.decimal_mark,
        date_order: request.conventions.date_order,
        is_second_edition: false,
        pieces: 0,
        is_partial: !builder.erased_spans.is_empty(),
    };
    let mut rest = kept.is_partial.then(|| text.without(&builder.erased_spans)).transpose()?;
    kept.pack(builder.load.load_id, rest.as_mut().unwrap_or(text), |key, piece| staging.keep(key, piece))?;
    Ok(kept)
}
