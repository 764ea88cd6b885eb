//! Reads a request's body as raw items.

use duebridge_formats::{Conventions, File, Parsed, Spool, Text, read_idocs};
use duebridge_model::{Model, RawTypeId};

use crate::error::Result;

/// All that a request says besides its body.
pub(crate) struct Request {
    pub feed: String,
    /// IDocs name their own.
    pub raw_type: Option<RawTypeId>,
    pub conventions: Conventions,
    pub charset: Option<String>,
    pub idempotency_key: Option<String>,
}

/// It can be read more than once.
pub(crate) enum Body<'a> {
    File(Box<File<'a>>),
    Idocs { text: Text, model: &'a Model, request: &'a Request },
}

impl<'a> Body<'a> {
    pub(crate) fn open(unpacked: Spool, request: &'a Request, model: &'a Model) -> Result<Self> {
        let text = Text::decode(unpacked, request.charset.as_deref())?;
        Ok(match request.raw_type {
            Some(raw_type) => Self::File(File::survey(text, model, raw_type, &request.conventions)?.into()),
            None => Self::Idocs { text, model, request },
        })
    }

    pub(crate) fn ignored_columns(&self) -> &[String] {
        match self {
            Self::File(file) => file.ignored_columns(),
            Self::Idocs { .. } => &[],
        }
    }

    pub(crate) fn read(&mut self, each: impl FnMut(Parsed<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::File(file) => file.read(each),
            Self::Idocs { text, model, request } => read_idocs(text, model, &request.conventions.zone, each),
        }
    }
}
