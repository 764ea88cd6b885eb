//! One request's raw items: stamped with their versions, mapped to updates, and queued whole or not at all.

mod idempotency;
mod intake;
mod set_aside;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::history::{Entry, Ticket};
use crate::pool::{Pool, Space};
use crate::signal::News;
use duebridge_formats::{Conventions, File, Spool, Text, read_idocs};
use duebridge_model::RawTypeId;
use idempotency::Claim;
use intake::Intake;
pub(crate) use set_aside::SetAside;

/// The raw items of one request.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Load {
    /// Rises within the pool, with gaps.
    pub load_id: u64,
    /// The raw items in the body, with the duplicates and those set aside.
    pub count: u64,
    pub set_aside: u64,
    /// IDocs that were loaded before.
    pub duplicates: u64,
    /// Why the first ten were set aside.
    pub errors: Vec<ItemError>,
    /// Columns and keys that the raw type does not have.
    pub ignored_columns: Vec<String>,
    pub source: Source,
    pub feed: Option<String>,
    pub raw_type: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub arrived_at: Timestamp,
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LoadSource)]
pub(crate) enum Source {
    #[default]
    Items,
    Idocs,
    /// An item was deleted through the API.
    Delete,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct ItemError {
    /// Where the raw item starts in the body.
    pub line: u64,
    pub reason: String,
}

impl Entry for Load {
    const SPACE: Space = Space::Loads;

    fn ticket(&self) -> Ticket {
        Ticket { id: self.load_id, time: self.arrived_at }
    }
}

impl Load {
    pub(crate) fn new(ticket: Ticket, source: Source) -> Self {
        Self { load_id: ticket.id, arrived_at: ticket.time, source, ..Self::default() }
    }
}

pub(crate) struct Request {
    pub feed: String,
    /// IDocs name their own.
    pub raw_type: Option<RawTypeId>,
    pub conventions: Conventions,
    pub charset: Option<String>,
    pub idempotency_key: Option<String>,
}

enum Body<'a> {
    File(Box<File<'a>>),
    Idocs(Text),
}

impl Pool {
    /// Returns once the load is durable.
    pub(crate) fn load(&self, request: &Request, body: Spool) -> Result<Load> {
        let mut body = body.unpacked(self.shared.config.max_body_mib)?;
        let raw_type = request.raw_type.map(|raw_type| self.model().raws[raw_type].name.clone());
        let claim = Claim::of(request, raw_type.as_deref(), &mut body)?;
        if let Some(earlier) = self.earlier_load(claim.as_ref())? {
            return Ok(earlier);
        }
        let text = Text::decode(body, request.charset.as_deref())?;
        let mut body = match request.raw_type {
            Some(raw_type) => {
                Body::File(File::survey(text, self.model(), raw_type, &request.conventions)?.into())
            }
            None => Body::Idocs(text),
        };
        // It goes round again only if another request has loaded one of the same IDocs meanwhile.
        loop {
            let load = Load {
                feed: Some(request.feed.clone()),
                raw_type: raw_type.clone(),
                idempotency_key: request.idempotency_key.clone(),
                ..Load::new(self.next_ticket::<Load>()?, Source::Items)
            };
            let mut intake = Intake::new(self, load, &request.conventions);
            match &mut body {
                Body::File(file) => {
                    intake.load.ignored_columns = file.ignored_columns().to_vec();
                    file.read(|parsed| intake.take(parsed))?;
                }
                Body::Idocs(text) => {
                    intake.load.source = Source::Idocs;
                    read_idocs(text, self.model(), &self.zone, |parsed| intake.take(parsed))?;
                }
            }
            if let Some(load) = self.commit(intake, claim.as_ref())? {
                return Ok(load);
            }
        }
    }

    /// `None` if one of its IDocs has been loaded meanwhile.
    fn commit(&self, intake: Intake<'_>, claim: Option<&Claim>) -> Result<Option<Load>> {
        let Intake { load, mut staging, identities, .. } = intake;
        staging.seal()?;
        // Looking for a repeat and writing the load must be one step, or two repeats could both pass.
        let exclusive = claim.is_some() || !identities.is_empty();
        let name = format!("hub/{}/load", self.name);
        let held = exclusive.then(|| self.shared.leases.wait_for(&name, "another load")).transpose()?;
        if let Some(earlier) = self.earlier_load(claim)? {
            return Ok(Some(earlier));
        }
        let identities: Vec<&str> = identities.iter().map(String::as_str).collect();
        let mut overtaken = false;
        self.store().get_many(&self.space(Space::Seen), &identities, &mut |_, _| overtaken = true)?;
        if overtaken {
            return Ok(None);
        }
        let mut changes = staging.finish()?;
        self.record(&load, &mut changes)?;
        let seen = changes.then(&self.space(Space::Seen));
        identities.iter().for_each(|identity| seen.put(identity, &[]));
        if let Some(claim) = claim {
            self.record_claim(claim, &load, &mut changes)?;
        }
        self.store().write(held.as_ref().map(|held| &held.lease), &changes)?;
        self.shared.signal.announce(News::Loaded);
        self.shared.metrics.loaded(&self.name, &load);
        if load.set_aside > 0 {
            let (pool, load, count) = (&self.name, load.load_id, load.set_aside);
            tracing::warn!(
                pool,
                load,
                count,
                "raw items were set aside; the pool's `set-aside` route says why"
            );
        }
        Ok(Some(load))
    }
}
