//! What becomes of each raw item of a load: it is a duplicate, is set aside, or is queued as updates.

use duebridge_formats::Parsed;

use super::duplicates::Duplicates;
use super::entry::{ItemError, Load};
use super::mapping::LoadMapper;
use crate::error::Result;
use crate::queue::Staging;
use crate::set_aside::SetAside;

const LISTED_ERRORS: usize = 10;
const KEPT_TEXT_BYTES: usize = 256 << 10;

pub(super) struct LoadBuilder<'a> {
    pub load: Load,
    pub staging: Staging<'a>,
    pub duplicates: Duplicates<'a>,
    pub mapper: LoadMapper<'a>,
}

impl LoadBuilder<'_> {
    pub(super) fn take(
        &mut self,
        Parsed { line, source, content, stamp, identity }: Parsed<'_>,
    ) -> Result<()> {
        self.load.count += 1;
        if let Some(identity) = &identity
            && self.duplicates.contains(identity, stamp.time)?
        {
            self.load.duplicates += 1;
            return Ok(());
        }
        match content.and_then(|(raw_type, record)| self.mapper.map(raw_type, &record, &stamp)) {
            // It is not remembered, so that it can come again for a model that wants it.
            Ok([]) => {
                self.load.filtered += 1;
                self.staging.add(&[])
            }
            Ok(updates) => {
                identity.iter().for_each(|identity| self.duplicates.add(identity));
                self.staging.add(updates)
            }
            Err(reason) => self.set_aside(line, reason, source),
        }
    }

    fn set_aside(&mut self, line: u64, reason: String, source: &str) -> Result<()> {
        self.load.set_aside += 1;
        if self.load.errors.len() < LISTED_ERRORS {
            self.load.errors.push(ItemError { line, reason: reason.clone() });
        }
        let text = source[..source.floor_char_boundary(KEPT_TEXT_BYTES)].to_owned();
        self.staging.set_aside(&SetAside { load_id: self.load.load_id, line, reason, text })
    }
}
