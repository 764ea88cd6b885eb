//! Scans of whole keyspaces that can be broken off, and taken up by another process.
//!
//! Finding one debtor's records means reading everybody's, which can take longer than a Lambda lives. A command
//! that has run out of time is therefore given again from its start, with the [`Findings`] of its earlier steps.
//! Each scan then shows only the records that it has found before, and goes on from where it stopped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use duebridge_clock::Clock;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::store::{Chunks, Store};

/// How far each scan of a search has come, by its name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings(BTreeMap<String, Scan>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Scan {
    after: Option<String>,
    found: Vec<String>,
    count: u64,
}

/// The default has no deadline, and remembers nothing.
#[derive(Clone, Default)]
pub struct Search {
    name: String,
    limited: Option<Arc<Limited>>,
}

struct Limited {
    findings: Mutex<Findings>,
    clock: Arc<dyn Clock>,
    deadline: Timestamp,
}

impl Search {
    /// Its scans end in [`Error::OutOfTime`] once the deadline has passed, each time having made some progress.
    pub fn new(findings: Findings, clock: Arc<dyn Clock>, deadline: Option<Timestamp>) -> Self {
        let limited =
            deadline.map(|deadline| Arc::new(Limited { findings: findings.into(), clock, deadline }));
        Self { name: String::new(), limited }
    }

    /// A part of this search. Two scans of one keyspace must belong to different parts.
    pub fn about(&self, name: &str) -> Self {
        Self { name: format!("{}/{name}", self.name), limited: self.limited.clone() }
    }

    /// Of all parts.
    pub fn findings(&self) -> Findings {
        let findings =
            self.limited.as_ref().map(|it| it.findings.lock().unwrap_or_else(PoisonError::into_inner));
        findings.map(|findings| findings.clone()).unwrap_or_default()
    }

    fn scan<T>(&self, action: impl FnOnce(&mut Scan) -> T) -> T {
        let Some(limited) = &self.limited else { return action(&mut Scan::default()) };
        let mut findings = limited.findings.lock().unwrap_or_else(PoisonError::into_inner);
        action(findings.0.entry(self.name.clone()).or_default())
    }

    /// Where an earlier step has left this part.
    pub fn position(&self) -> Option<String> {
        self.scan(|scan| scan.after.clone())
    }

    /// Notes how far this part has come, and breaks it off if the time is up.
    pub fn advance(&self, position: &str) -> Result<(), Error> {
        self.scan(|scan| scan.after = Some(position.to_owned()));
        self.check_deadline()
    }

    pub fn check_deadline(&self) -> Result<(), Error> {
        let is_late = self.limited.as_ref().is_some_and(|it| it.clock.now() >= it.deadline);
        if is_late { Err(Error::OutOfTime) } else { Ok(()) }
    }

    /// The highest count that any step has given. A later step no longer finds what an earlier one has deleted.
    pub(crate) fn most(&self, count: u64) -> u64 {
        self.scan(|scan| {
            scan.count = scan.count.max(count);
            scan.count
        })
    }

    /// Shows `visit` the records of a keyspace in key order, `chunk` at a time. It answers whether it must see the
    /// record again in a later step.
    pub(crate) fn records(
        &self,
        store: &dyn Store,
        keyspace: &str,
        chunk: usize,
        mut visit: impl FnMut(&str, &[u8]) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let part = self.about(keyspace);
        let Scan { after, found, .. } = part.scan(|scan| scan.clone());
        for keys in found.chunks(chunk) {
            let (keys, mut values): (Vec<&str>, _) =
                (keys.iter().map(String::as_str).collect(), BTreeMap::new());
            store
                .get_many(keyspace, &keys, &mut |index, bytes| drop(values.insert(index, bytes.to_vec())))?;
            values.iter().try_for_each(|(&index, bytes)| visit(keys[index], bytes).map(drop))?;
        }
        for records in
            Chunks::new(chunk, |after, limit| store.scan(keyspace, "", after, limit)).after(after.as_deref())
        {
            let (records, mut found) = (records?, Vec::new());
            for (key, bytes) in &records {
                found.extend(visit(key, bytes)?.then(|| key.clone()));
            }
            let Some((last, _)) = records.last() else { break };
            part.scan(|scan| {
                scan.found.append(&mut found);
                scan.after = Some(last.clone());
            });
            if records.len() == chunk {
                self.check_deadline()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use duebridge_clock::ManualClock;

    use super::*;
    use crate::store::{MemoryStore, WriteBatch};

    #[test]
    fn a_scan_without_time_reads_a_chunk_in_each_step_and_shows_all_its_finds_in_the_last() {
        let (store, mut writes) = (MemoryStore::new(), WriteBatch::default());
        let group = writes.then("numbers");
        (0..10u8).for_each(|number| group.put(&number.to_string(), &[number]));
        store.write(None, &writes).unwrap();
        let (mut findings, mut steps) = (Findings::default(), Vec::new());
        loop {
            let clock = Arc::new(ManualClock::new(Timestamp::UNIX_EPOCH));
            let (search, mut seen) =
                (Search::new(findings, clock, Some(Timestamp::UNIX_EPOCH)), String::new());
            let outcome = search.records(&store, "numbers", 4, |key, bytes| {
                seen.push_str(key);
                Ok(bytes[0] % 3 == 0)
            });
            steps.push(seen);
            findings = search.findings();
            if outcome.is_ok() {
                break;
            }
        }
        assert_eq!(steps, ["0123", "034567", "03689"]);
    }
}
