//! The tasks that read SAP. Fetching and working on what was fetched are apart, so that they can be done by
//! two threads, or by two hosts with the archive between them.

mod convert;
mod fetch;
mod load;
mod pages;
mod query;
mod reconcile;
mod slices;
mod wanted;

pub(crate) use convert::Converter;
use duebridge_engine::{Background, Commit};
use duebridge_model::{RawTypeId, RowTypeId};
use duebridge_source_odata::Rows;
use fetch::{Fetched, Fetcher};
pub(crate) use load::{ERASED, SET_ASIDE, SetAside};
pub(crate) use pages::{PageName, day, expire, get as page};
pub(crate) use query::{odata, one_of, source};
pub(crate) use reconcile::seen_space;
pub(crate) use wanted::{Wanted, document_key, forms, number_field, want_document, wanted_spaces};

use crate::error::Halt;
use crate::itinerary::Read;
use crate::session::Session;
use crate::state::{Mode, Position, Stashed};
use crate::{Next, RunError};

/// How many units a host that only collects fetches before they are worked on.
const MAX_INBOX: usize = 50;

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// The current task's next unit, on its way.
    next: Background<Result<Fetched, RunError>>,
    /// The last unit's rows. The thread that made them frees them, and so has their memory for the next.
    spent: Vec<Rows>,
}

impl Session<'_> {
    /// One unit of a reading task in the step of `row_type`.
    pub(crate) fn read(&mut self, row_type: RowTypeId, raw: RawTypeId, read: Read) -> Result<(), Halt> {
        // These are the long reads of a full one, whose position outlives the run.
        let resumable = self.run.mode == Mode::Full && matches!(read, Read::Rows | Read::Discover);
        if self.run.position == Position::Start
            && self.run.inbox.is_empty()
            && !self.enter(raw, read, resumable)?
        {
            return self.save_at(Position::End);
        }
        let position = self.run.inbox.back().map_or(&self.run.position, |last| &last.next).clone();
        if self.host.only == Some(Next::Collect)
            && position != Position::End
            && self.run.inbox.len() < MAX_INBOX
        {
            let load = self.state.load + 1 + self.run.inbox.len() as u64;
            let Fetched { pages, next, .. } = self.fetcher(raw, read)?.fetch(&position, load)?;
            self.run.inbox.push_back(Stashed { pages, next });
            return self.save(Commit::default());
        }
        if self.run.inbox.is_empty() && !self.host.can(Next::Collect) {
            self.publisher.flush()?;
            return Err(Halt::Needs(Next::Collect));
        }
        self.host.require(Next::Transform)?;
        let fetched = match self.run.inbox.pop_front() {
            Some(Stashed { pages, next }) => {
                let fields = query::source(&self.model.raws[raw], read).fields;
                let parts = pages
                    .iter()
                    .map(|name| pages::get(&*self.host.raw, name, &fields))
                    .collect::<Result<_, _>>()?;
                Fetched { parts, pages, next }
            }
            None => self.fetch(raw, read)?,
        };

        self.state.load += 1;
        if let Some(full) = self.state.full_read.as_mut().filter(|_| resumable) {
            let name = self.model.raws[raw].name.clone();
            match &fetched.next {
                Position::Page(cursor) => full.reading = Some((name, cursor.clone())),
                _ => {
                    full.reading = None;
                    full.done.insert(name);
                }
            }
        }
        let Fetched { parts, pages, next } = fetched;
        match read {
            Read::Rows | Read::Wanted => self.load(row_type, raw, read, &parts, &next)?,
            Read::Discover | Read::Probe => self.ask_for_documents(raw, read, &parts, next)?,
            Read::Scan => self.compare(row_type, raw, &parts, &next)?,
        }
        self.ahead.spent = parts;
        Ok(pages.iter().filter(|_| !read.loads()).try_for_each(|name| self.host.raw.delete(name))?)
    }

    /// Takes up an earlier run's position, and says whether there is anything to read.
    fn enter(&mut self, raw: RawTypeId, read: Read, resumable: bool) -> Result<bool, Halt> {
        let raw = &self.model.raws[raw];
        if let Some(space) = wanted::space(raw, read) {
            return Ok(!self.host.store.scan(&space, "", None, 1)?.is_empty());
        }
        let Some(full) = self.state.full_read.as_ref().filter(|_| resumable) else { return Ok(true) };
        if let Some((_, cursor)) = full.reading.as_ref().filter(|(name, _)| *name == raw.name) {
            self.run.position = Position::Page(cursor.clone());
        }
        Ok(!full.done.contains(&raw.name))
    }

    /// The next unit, and the start of the one after it.
    fn fetch(&mut self, raw: RawTypeId, read: Read) -> Result<Fetched, Halt> {
        let (fetcher, load) = (self.fetcher(raw, read)?, self.state.load + 1);
        let fetched = self.ahead.next.wait().unwrap_or_else(|| fetcher.fetch(&self.run.position, load));
        // What was read before a failure is still delivered, and counted.
        let fetched = fetched.inspect_err(|_| drop(self.publisher.flush()))?;
        if self.host.overlap && fetched.next != Position::End {
            let position = fetched.next.clone();
            let spent = std::mem::take(&mut self.ahead.spent);
            self.ahead.next.start(move || {
                drop(spent);
                fetcher.fetch(&position, load + 1)
            });
        }
        Ok(fetched)
    }

    fn fetcher(&self, raw: RawTypeId, read: Read) -> Result<Fetcher, RunError> {
        let (host, raw) = (self.host, &self.model.raws[raw]);
        Ok(Fetcher {
            sap: host
                .sap
                .clone()
                .ok_or_else(|| RunError::Config("this host has no connection to SAP".to_owned()))?,
            store: host.store.clone(),
            source: query::source(raw, read),
            filter: self.filter(raw, read),
            wanted: wanted::space(raw, read),
            enough: host.config.sap.page_size,
            shelf: (read.loads() || host.only.is_some()).then(|| {
                pages::Shelf::new(host.raw.clone(), read.loads(), self.state.arrival, &self.run.id, &raw.name)
            }),
        })
    }
}
