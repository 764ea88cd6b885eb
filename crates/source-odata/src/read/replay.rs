//! An earlier run's archived pages as a source.

use duebridge_engine::source::{Batch, Cursor, Read, Reply, Source, Step};
use duebridge_engine::store::{WriteBatch, check_blob_name};
use duebridge_engine::{Content, Error};
use duebridge_model::RawType;

use super::archive::{PageArchive, PageName};
use super::convert::PageRecords;
use super::optional;
use crate::Rows;

/// Its cursor is the number of the last load that was given.
pub struct ArchivedRun {
    archive: PageArchive,
    names: Vec<String>,
}

struct ArchivedLoad {
    load: u64,
    parts: Vec<Rows>,
}

impl ArchivedRun {
    /// `None` if the archive has no page of that run.
    pub fn open(archive: PageArchive, run: &str) -> Result<Option<Self>, Error> {
        let mut names = Vec::new();
        if !run.contains('/') && check_blob_name(run).is_ok() {
            for day in archive.days()? {
                names.extend(archive.names(day, Some(run))?);
            }
        }
        Ok((!names.is_empty()).then_some(Self { archive, names }))
    }

    /// The pages of this raw type that are past the cursor, each with its load.
    fn remaining<'a>(
        &'a self,
        read: &'a Read,
        cursor: &Cursor,
    ) -> Result<impl Iterator<Item = (u64, &'a str)>, Error> {
        let last: u64 = cursor.get()?;
        let pages = self.names.iter().filter_map(|name| Some((PageName::parse(name)?, &**name)));
        Ok(pages
            .filter(move |(page, _)| page.source == read.raw().name && page.load > last)
            .map(|(page, name)| (page.load, name)))
    }
}

impl Source for ArchivedRun {
    fn serves(&self, raw: &RawType) -> bool {
        raw.odata.is_some()
    }

    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error> {
        Ok(self.remaining(read, cursor)?.next().map_or(Step::Done, |_| Step::Fetch(cursor.clone())))
    }

    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        let (load, _) = self.remaining(read, cursor)?.next().ok_or_else(Error::damaged)?;
        let fields = optional::archived_fields(read.raw());
        let names = self.remaining(read, cursor)?.take_while(|(of, _)| *of == load);
        let parts = names.map(|(_, name)| self.archive.get(name, &fields)).collect::<Result<_, _>>()?;
        Ok(Box::new(ArchivedLoad { load, parts }))
    }

    /// Every host can read the archive, so a reply needs no bytes of its own.
    fn restore(&self, read: &Read, cursor: &Cursor, _: Vec<u8>) -> Result<Box<dyn Reply>, Error> {
        self.fetch(read, cursor)
    }
}

impl Reply for ArchivedLoad {
    fn batch<'a>(&'a self, read: &'a Read) -> Result<Batch<'a>, Error> {
        let records = Box::new(PageRecords::new(read.raw(), &self.parts, &optional::names(read.raw())));
        let content = Content::Records { raw_type: read.raw_type, records, gone: Vec::new() };
        Ok(Batch { content, cursor: Cursor::of(&self.load), records: WriteBatch::default() })
    }

    fn to_bytes(&self) -> Vec<u8> {
        Vec::new()
    }
}
