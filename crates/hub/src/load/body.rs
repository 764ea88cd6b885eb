//! Reads a request's body as raw items.

use duebridge_formats::{Conventions, File, ListHints, Parsed, Spool, Text, read_idocs};
use duebridge_model::{Model, RawTypeId};

use super::entry::Load;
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

/// It can be read more than once.
pub(crate) enum Body<'a> {
    File(Box<File<'a>>),
    Idocs { text: Text, model: &'a Model, request: &'a Request },
}

impl<'a> Body<'a> {
    pub(crate) fn open(unpacked: &mut Spool, request: &'a Request, model: &'a Model) -> Result<Self> {
        let charset = request.charset.as_deref();
        let Some(raw_type) = request.raw_type else {
            return Ok(Self::Idocs { text: Text::decode(unpacked, charset)?, model, request });
        };
        let text = Text::of_file(unpacked, charset, request.list_charset.as_deref())?;
        Ok(Self::File(File::survey(text, model, raw_type, &request.conventions, request.hints)?.into()))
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
            Self::Idocs { text, model, request } => read_idocs(text, model, &request.conventions.zone, each),
        }
    }
}
