//! What a replay changes in the hub's own records. It waits in a file until the items have changed, so that no raw
//! item leaves the list of those set aside before it has counted.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::Path;

use duebridge_engine::store::WriteBatch;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::history::History;
use crate::load::{Load, SeenIdocs};
use crate::records::Keyspace;
use crate::set_aside::SetAside;

/// So many are written at a time.
const BATCH: usize = 100;

#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    /// By its key.
    SetAside(String, SetAside),
    NoLongerSetAside(String),
    Seen(u64, BTreeSet<String>),
    Load(Load),
}

pub(super) struct Notes(BufWriter<File>);

impl Notes {
    pub(super) fn new(folder: &Path) -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile_in(folder)?)))
    }

    pub(super) fn add(&mut self, note: &Note) -> Result<()> {
        Ok(serde_json::to_writer(&mut self.0, note).map_err(std::io::Error::from)?)
    }

    pub(super) fn write(self, history: &History, seen: &SeenIdocs) -> Result<()> {
        let records = &history.records;
        let mut file = self.0.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let mut notes = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter().peekable();
        while notes.peek().is_some() {
            let mut changes = WriteBatch::default();
            for note in notes.by_ref().take(BATCH) {
                match note? {
                    Note::SetAside(key, item) => {
                        records.put(Keyspace::SetAside, &key, &item, &mut changes)?
                    }
                    Note::NoLongerSetAside(key) => {
                        changes.then(&records.keyspace(Keyspace::SetAside)).delete(&key)
                    }
                    Note::Seen(load, keys) => seen.record(load, &keys, &mut changes),
                    Note::Load(load) => history.record(&load, &mut changes)?,
                }
            }
            records.store.write(None, &changes)?;
        }
        Ok(())
    }
}
