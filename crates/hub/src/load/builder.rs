//! What becomes of each raw item of a load: it is a duplicate, is left out, is set aside, or gives updates.

use std::ops::Range;

use duebridge_formats::Parsed;
use duebridge_model::Update;

use super::duplicates::Duplicates;
use super::entry::{ItemError, Load};
use super::mapping::{LoadMapper, Mapped, Ownership};
use crate::error::Result;
use crate::set_aside::{SetAside, kept_text};

const LISTED_ERRORS: usize = 10;

pub(crate) const TEXT_WITHHELD: &str = "; its text is not kept, because it holds the key of an erased item";

/// Counts the raw items of one load in its entry.
pub(crate) struct LoadBuilder<'a> {
    pub load: Load,
    pub duplicates: Duplicates<'a>,
    pub mapper: LoadMapper<'a>,
    /// The parts of the text that must not be kept.
    pub erased_spans: Vec<Range<u64>>,
}

pub(crate) enum Taken<'a> {
    Nothing,
    /// Perhaps none.
    Updates(&'a [Update]),
    SetAside(SetAside),
}

impl LoadBuilder<'_> {
    pub(crate) fn take(&mut self, parsed: &Parsed<'_>) -> Result<Taken<'_>> {
        self.load.count += 1;
        if let Some(identity) = &parsed.identity
            && self.duplicates.contains(identity)?
        {
            self.load.duplicates += 1;
            if self.mapper.has_erased_keys() && self.mapper.map(parsed).owner != Ownership::NotErased {
                self.erased_spans.push(parsed.span());
            }
            return Ok(Taken::Nothing);
        }
        let Mapped { updates, owner } = self.mapper.map(parsed);
        if owner != Ownership::NotErased {
            self.erased_spans.push(parsed.span());
        }
        Ok(match (updates, owner) {
            (Ok([]) | Err(_), Ownership::Erased) => {
                self.load.erased += 1;
                Taken::Nothing
            }
            // It is not remembered, so that it can come again for a model that wants it.
            (Ok([]), _) => {
                self.load.filtered += 1;
                Taken::Updates(&[])
            }
            (Ok(updates), _) => {
                parsed.identity.iter().for_each(|identity| self.duplicates.add(identity));
                Taken::Updates(updates)
            }
            (Err(reason), _) => {
                let (reason, text) = match owner {
                    Ownership::NotErased => (reason, kept_text(parsed.source).to_owned()),
                    _ => (reason + TEXT_WITHHELD, String::new()),
                };
                self.load.set_aside += 1;
                if self.load.errors.len() < LISTED_ERRORS {
                    self.load.errors.push(ItemError { line: parsed.line, reason: reason.clone() });
                }
                Taken::SetAside(SetAside { load_id: self.load.load_id, line: parsed.line, reason, text })
            }
        })
    }
}
