//! Makes a source's next fetch while its last reply is being loaded.

use std::sync::{Arc, Mutex, PoisonError};

use duebridge_engine::source::{Cursor, Gaps, Outdated, Read, Reply, Source, Step};
use duebridge_engine::{Background, Error, Threads};
use duebridge_model::{RawType, RawTypeId};

pub(super) struct ReadAhead {
    source: Arc<dyn Source>,
    ahead: Mutex<Background<EarlyFetch>>,
}

struct EarlyFetch {
    made_for: (RawTypeId, u64, Cursor),
    reply: Result<Box<dyn Reply>, Error>,
}

impl ReadAhead {
    pub(super) fn new(source: Arc<dyn Source>, threads: &dyn Threads) -> Self {
        Self { source, ahead: Mutex::new(Background::new(threads)) }
    }
}

impl Source for ReadAhead {
    fn serves(&self, raw: &RawType) -> bool {
        self.source.serves(raw)
    }

    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error> {
        self.source.next(read, cursor)
    }

    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        let mut ahead = self.ahead.lock().unwrap_or_else(PoisonError::into_inner);
        let early = ahead.wait().filter(|early| early.made_for == (read.raw_type, read.load, cursor.clone()));
        let reply = early.map_or_else(|| self.source.fetch(read, cursor), |early| early.reply)?;
        if let Some(cursor) = reply.following() {
            let (source, read) = (self.source.clone(), read.following());
            ahead.start(move || EarlyFetch {
                reply: source.fetch(&read, &cursor),
                made_for: (read.raw_type, read.load, cursor),
            });
        }
        Ok(reply)
    }

    fn restore(&self, read: &Read, cursor: &Cursor, bytes: Vec<u8>) -> Result<Box<dyn Reply>, Error> {
        self.source.restore(read, cursor, bytes)
    }

    fn gaps(&self, read: &Read, cursor: &Cursor) -> Result<Gaps, Error> {
        self.source.gaps(read, cursor)
    }

    fn outdated(&self, read: &Read, after: Option<&str>) -> Result<Outdated, Error> {
        self.source.outdated(read, after)
    }

    fn keyspaces(&self, raw: &RawType) -> Vec<String> {
        self.source.keyspaces(raw)
    }
}
