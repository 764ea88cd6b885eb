//! Reads a request's body as raw items.

use std::ops::Range;

use duebridge_formats::{Conventions, File, ListHints, Parsed, Spool, Text, read_idocs};
use duebridge_model::{Model, RawTypeId};
use jiff::tz::TimeZone;

use super::entry::Load;
use crate::erased::ErasedKeys;
use crate::error::Result;

/// All that a request says besides its body.
pub(crate) struct Request {
    pub feed: String,
    /// IDocs name their own.
    pub raw_type: Option<RawTypeId>,
    pub conventions: Conventions,
    pub hints: ListHints,
    pub charset: Option<String>,
    /// The pool's, for a list that declares none.
    pub list_charset: Option<String>,
    pub idempotency_key: Option<String>,
}

impl Request {
    /// `body` is unpacked already.
    pub(super) fn text(&self, body: &mut Spool) -> Result<Text> {
        let charset = self.charset.as_deref();
        Ok(match self.raw_type {
            Some(_) => Text::of_file(body, charset, self.list_charset.as_deref())?,
            None => Text::decode(body, charset)?,
        })
    }
}

/// It can be read more than once.
pub(crate) enum Body<'a> {
    File(Box<File<'a>>),
    Idocs { text: Text, model: &'a Model, zone: TimeZone },
}

impl<'a> Body<'a> {
    /// IDocs have no `raw_type`.
    pub(crate) fn open(
        text: Text,
        model: &'a Model,
        raw_type: Option<RawTypeId>,
        conventions: &Conventions,
        hints: ListHints,
    ) -> Result<Self> {
        Ok(match raw_type {
            Some(raw_type) => Self::File(File::survey(text, model, raw_type, conventions, hints)?.into()),
            None => Self::Idocs { text, model, zone: conventions.zone.clone() },
        })
    }

    pub(crate) fn text(&mut self) -> &mut Text {
        match self {
            Self::File(file) => &mut file.text,
            Self::Idocs { text, .. } => text,
        }
    }

    /// Where the titles stand that must not be kept, because one names an erased key.
    pub(crate) fn erased_titles(&mut self, erased: &ErasedKeys) -> Result<Vec<Range<u64>>> {
        match self {
            Self::File(file) if !erased.is_empty() => Ok(file.titles(|title| erased.are_named_in(title))?),
            _ => Ok(Vec::new()),
        }
    }

    /// Tells the sender how the body was read, and what in it is no raw item.
    pub(crate) fn describe(&self, load: &mut Load) {
        match self {
            Self::File(file) => {
                load.encoding = file.text.encoding.map(str::to_owned);
                load.ignored_columns = file.ignored_columns().to_vec();
                load.ignored_sheets = file.text.ignored_sheets.clone();
                load.skipped_lines = file.skipped_lines;
            }
            Self::Idocs { text, .. } => load.encoding = text.encoding.map(str::to_owned),
        }
    }

    pub(crate) fn read(&mut self, each: impl FnMut(Parsed<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::File(file) => file.read(each),
            Self::Idocs { text, model, zone } => read_idocs(text, model, zone, each),
        }
    }
}
