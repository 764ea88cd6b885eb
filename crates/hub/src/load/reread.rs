//! Opens what is stored of an earlier load as a body, under the model as it is now.

use duebridge_formats::{Conventions, DateOrder, DecimalMark, InputError, ListHints, Spool, Text};

use super::body::Body;
use super::entry::Load;
use super::mapping::Mapping;
use crate::error::{Error, Result};
use crate::kept::{KeptBody, KeptLoads};

#[derive(Clone)]
pub(crate) struct Reread {
    pub mapping: Mapping,
    pub kept: KeptLoads,
}

impl Reread {
    pub(crate) fn conventions(
        &self,
        decimal_mark: Option<DecimalMark>,
        date_order: Option<DateOrder>,
    ) -> Conventions {
        Conventions { zone: self.mapping.calendar.zone.clone(), decimal_mark, date_order }
    }

    /// The inner error says why the model cannot read it.
    pub(crate) fn body(
        &self,
        load: &Load,
        kept: &KeptBody,
        conventions: &Conventions,
    ) -> Result<Result<Body<'_>, String>> {
        match self.kept.text(load.load_id, kept)? {
            Some(text) => self.open(load, text, conventions, kept.hints),
            None => Ok(Err("it has passed the retention".into())),
        }
    }

    /// One raw item of a load that was not kept. A row of a list is of no use without its header.
    pub(crate) fn lone_item(
        &self,
        load: &Load,
        source: &str,
        conventions: &Conventions,
    ) -> Result<Option<Body<'_>>> {
        if !source.starts_with(['<', '{']) {
            return Ok(None);
        }
        let mut spool = Spool::new(&self.kept.spool, 0);
        spool.append(source.as_bytes())?;
        Ok(self.open(load, Text::restored(spool, false), conventions, ListHints::default())?.ok())
    }

    fn open(
        &self,
        load: &Load,
        text: Text,
        conventions: &Conventions,
        hints: ListHints,
    ) -> Result<Result<Body<'_>, String>> {
        let model = &self.mapping.model;
        let raw_type = load.raw_type.as_ref().map(|name| model.raw(name).ok_or(name)).transpose();
        let opened = match raw_type {
            Ok(raw_type) => Body::open(text, model, raw_type, conventions, hints),
            Err(name) => return Ok(Err(format!("the model has no raw type `{name}`"))),
        };
        match opened {
            Err(Error::Input(InputError::Body(error))) => Ok(Err(error.detail)),
            opened => opened.map(Ok),
        }
    }
}
