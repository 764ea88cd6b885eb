//! Splits a source between a host that fetches and one that loads, with the archive between them.
//!
//! A staged reply is the blob `scratch/RUN/LOAD.v1.zst`: a line that says which fetch it answers, a byte that says
//! how that went, and then the reply's bytes or the error.

use std::sync::Arc;

use duebridge_engine::Error;
use duebridge_engine::source::{Batch, Cursor, Gaps, Outdated, Read, Reply, Source, Step};
use duebridge_engine::store::Archive;
use duebridge_model::RawType;

/// How many replies are staged before they are loaded.
const MAX_STAGED: usize = 50;

const ANSWERED: u8 = b'a';
const FAILED: u8 = b'f';
const LOGON_FAILED: u8 = b'l';
const SKIPPED: u8 = b's';

pub(super) struct Staged {
    pub source: Arc<dyn Source>,
    pub archive: Arc<dyn Archive>,
    /// Whether this is the host that fetches.
    pub fetches: bool,
}

struct StagedReply {
    reply: Box<dyn Reply>,
    archive: Arc<dyn Archive>,
    name: String,
}

fn blob_name(read: &Read) -> String {
    format!("scratch/{}/{:010}.v1.zst", read.run.id, read.load)
}

fn header(read: &Read, cursor: &Cursor) -> Vec<u8> {
    format!("{}\n", serde_json::json!([read.raw().name, cursor])).into_bytes()
}

impl Staged {
    /// Gives the cursor of the fetch that can follow.
    fn stage(&self, read: &Read, cursor: &Cursor) -> Result<Option<Cursor>, Error> {
        let (outcome, bytes, following) = match self.source.fetch(read, cursor) {
            Ok(reply) => (ANSWERED, reply.to_bytes(), reply.following()),
            Err(Error::Source(error)) => (FAILED, error.into_bytes(), None),
            Err(Error::Logon(error)) => (LOGON_FAILED, error.into_bytes(), None),
            Err(Error::Skipped(error)) => (SKIPPED, error.into_bytes(), None),
            Err(error) => return Err(error),
        };
        let packed = zstd::bulk::compress(&[header(read, cursor), vec![outcome], bytes].concat(), 1);
        self.archive.put(
            &blob_name(read),
            &packed.map_err(|error| Error::Source(format!("cannot pack a page: {error}")))?,
        )?;
        Ok(following)
    }

    fn stage_many(&self, read: &Read, cursor: &Cursor) -> Result<(), Error> {
        let mut following = self.stage(read, cursor)?;
        let mut read = read.following();
        for _ in 1..MAX_STAGED {
            let Some(cursor) = following.filter(|_| !(read.run.is_out_of_time)()) else { break };
            // What was fetched before a failure is loaded first. The next step meets the failure again, if it lasts.
            following = self.stage(&read, &cursor).unwrap_or_default();
            read = read.following();
        }
        Ok(())
    }

    /// A reply that is missing, damaged or left over from another fetch is simply fetched again.
    fn take(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        let name = blob_name(read);
        let header = header(read, cursor);
        let unpacked = self.archive.get(&name)?.and_then(|packed| zstd::decode_all(&packed[..]).ok());
        let mut bytes = unpacked.filter(|bytes| bytes.starts_with(&header)).ok_or(Error::NeedsSource)?;
        let outcome = *bytes.get(header.len()).ok_or(Error::NeedsSource)?;
        bytes.drain(..=header.len());
        if outcome != ANSWERED {
            self.archive.delete(&name)?;
            let error = String::from_utf8_lossy(&bytes).into_owned();
            return Err(match outcome {
                LOGON_FAILED => Error::Logon(error),
                SKIPPED => Error::Skipped(error),
                _ => Error::Source(error),
            });
        }
        Ok(Box::new(StagedReply {
            reply: self.source.restore(read, cursor, bytes)?,
            archive: self.archive.clone(),
            name,
        }))
    }
}

impl Source for Staged {
    fn serves(&self, raw: &RawType) -> bool {
        self.source.serves(raw)
    }

    fn next(&self, read: &Read, cursor: &Cursor) -> Result<Step, Error> {
        match self.source.next(read, cursor)? {
            Step::Advance(..) | Step::Publish(_) if self.fetches => Err(Error::NeedsLoad),
            step => Ok(step),
        }
    }

    fn fetch(&self, read: &Read, cursor: &Cursor) -> Result<Box<dyn Reply>, Error> {
        if self.fetches {
            self.stage_many(read, cursor).and(Err(Error::NeedsLoad))
        } else {
            self.take(read, cursor)
        }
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

impl Reply for StagedReply {
    fn batch<'a>(&'a self, read: &'a Read) -> Result<Batch<'a>, Error> {
        self.reply.batch(read)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.reply.to_bytes()
    }

    fn loaded(&self) -> Result<(), Error> {
        self.reply.loaded()?;
        Ok(self.archive.delete(&self.name)?)
    }
}
