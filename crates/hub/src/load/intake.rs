//! What becomes of each raw item of a load: it is a duplicate, is set aside, or is queued as updates.

use std::collections::BTreeSet;

use duebridge_model::{Mapper, RawTypeId, Record, Stamp, Unreadable, Update};

use super::{ItemError, Load, SetAside};
use crate::error::Result;
use crate::grouping;
use crate::history::Entry;
use crate::pool::{Pool, Space};
use crate::queue::Staging;
use duebridge_formats::{Conventions, Parsed};

const LISTED_ERRORS: usize = 10;
const KEPT_TEXT_BYTES: usize = 256 << 10;

pub(super) struct Intake<'a> {
    pub load: Load,
    pub staging: Staging<'a>,
    /// Of the IDocs that are queued. One that is set aside may come again once its cause is mended.
    pub identities: BTreeSet<String>,
    pool: &'a Pool,
    conventions: &'a Conventions,
    mapper: Mapper<'a>,
    updates: Vec<Update>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(pool: &'a Pool, load: Load, conventions: &'a Conventions) -> Self {
        let (ticket, today) = (load.ticket(), pool.today());
        let mapper =
            Mapper::new(pool.model(), ticket.id, ticket.time.as_microsecond(), today, Unreadable::SetAside);
        let staging = Staging::new(pool, ticket);
        Self { load, staging, identities: BTreeSet::new(), pool, conventions, mapper, updates: Vec::new() }
    }

    pub(super) fn take(
        &mut self,
        Parsed { line, source, content, stamp, identity }: Parsed<'_>,
    ) -> Result<()> {
        self.load.count += 1;
        if let Some(identity) = &identity
            && (self.identities.contains(identity)
                || self.pool.store().get(&self.pool.space(Space::Seen), identity)?.is_some())
        {
            self.load.duplicates += 1;
            return Ok(());
        }
        self.updates.clear();
        let Err(reason) = content.and_then(|(raw_type, record)| self.map(raw_type, &record, &stamp)) else {
            self.identities.extend(identity);
            return self.staging.add(&self.updates);
        };
        self.load.set_aside += 1;
        if self.load.errors.len() < LISTED_ERRORS {
            self.load.errors.push(ItemError { line, reason: reason.clone() });
        }
        let text = source[..source.floor_char_boundary(KEPT_TEXT_BYTES)].to_owned();
        self.staging.set_aside(&SetAside { load_id: self.load.load_id, line, reason, text })
    }

    fn map(&mut self, raw_type: RawTypeId, record: &Record, stamp: &Stamp) -> Result<(), String> {
        let mut map = |raw_type, record: &Record| {
            self.mapper.map(raw_type, record, stamp, &mut self.updates).map_err(|reason| reason.to_string())
        };
        let Some(handler) = &self.pool.grouping else { return map(raw_type, record) };
        let grouped = grouping::apply(&**handler, self.pool.model(), raw_type, record, self.conventions)?;
        grouped.iter().try_for_each(|(raw_type, record)| map(*raw_type, record))
    }
}
