//! Finds what no date delta can see. A scan changes no item: it only asks for documents to be read again.

use std::collections::HashSet;

use duebridge_engine::{CHUNK, Commit, Error, Work};
use duebridge_model::{Item, RawType, Update, field};
use duebridge_odata::Rows;
use xxhash_rust::xxh3::xxh3_64;

use super::wanted::{document_key, number_field, want_document, wanted_spaces};
use crate::error::Halt;
use crate::itinerary::streams;
use crate::session::Session;
use crate::state::Position;

/// How many keys a sweep holds at once, in about 18 MB. With more, it goes over the stored items in rounds.
const KEYS_PER_ROUND: u64 = 1_700_000;
const SEEN_CHUNK: usize = 50;

/// The keys of the documents that the current scan has seen: for each unit, their lines packed with zstd.
pub(crate) fn seen_space(raw: &RawType) -> String {
    format!("seen/{}", raw.name)
}

impl Session<'_> {
    pub(super) fn note_seen(
        &mut self,
        raw: &RawType,
        updates: &[Update],
        commit: &mut Commit,
    ) -> Result<(), Halt> {
        let Some((home, _)) = raw.snapshots().next() else { return Ok(()) };
        let mut keys: Vec<&str> =
            updates.iter().filter(|update| update.item_type == home).map(|update| &*update.key).collect();
        keys.dedup();
        self.state.seen += keys.len() as u64;
        let packed = zstd::bulk::compress(keys.join("\n").as_bytes(), 1).map_err(|_| Error::damaged())?;
        commit.before.then(&seen_space(raw)).put(&format!("{:020}", self.state.load), &packed);
        Ok(())
    }

    /// One unit of a scan.
    pub(super) fn compare(
        &mut self,
        row_type: usize,
        raw_type: usize,
        parts: Vec<Rows>,
        next: Position,
    ) -> Result<(), Halt> {
        let model = self.model.clone();
        let raw = &model.raws[raw_type];
        let (scanned, (home, slot)) =
            self.scanned(raw).zip(raw.snapshots().next()).ok_or_else(Error::damaged)?;
        let mut documents = self.map(&mut self.mapper(&model), raw_type, parts)?.updates;
        documents.retain(|update| update.item_type == home);
        duebridge_engine::group(&mut documents);
        let mut commit = Commit::default();
        self.note_seen(raw, &documents, &mut commit)?;

        let number = |document: &Update| {
            document
                .change
                .elements(slot)
                .next()
                .map(|row| field(row, number_field(raw).slot).as_str().to_owned())
                .unwrap_or_default()
        };
        let space = &wanted_spaces(raw)[0];
        let mut asked = vec![false; documents.len()];
        if !self.host.store.scan(space, "", None, 1)?.is_empty() {
            let keys: Vec<String> =
                documents.iter().map(|document| document_key(&number(document))).collect();
            self.host.store.get_many(
                space,
                &keys.iter().map(String::as_str).collect::<Vec<_>>(),
                &mut |index, _| asked[index] = true,
            )?;
        }
        let stored =
            self.pool.items(home, &documents.iter().map(|document| &*document.key).collect::<Vec<_>>())?;
        let list = commit.before.then(space);
        commit.work.reserve(documents.len());
        for ((document, item), _) in documents.into_iter().zip(stored).zip(asked).filter(|(_, asked)| !asked)
        {
            if document.change.elements(slot).eq(item.elements(slot).filter(|row| scanned.covers(row))) {
                commit.work.push(Work { key: document.key, item, read: true });
            } else {
                want_document(raw, &number(&document), false, list);
            }
        }
        self.move_to(next);
        if !streams(&model, row_type, raw_type) {
            return self.save(commit);
        }
        // Planning what is unchanged counts it, sums it, and holds it against what the Loader has accepted.
        let seen = self.counter(row_type, Some(scanned));
        Ok(self.publisher.plan(row_type, self.checkpoint(commit)?, &seen)?)
    }

    /// Asks for each stored document that the scan, which has finished, should have seen and did not.
    pub(crate) fn sweep(&mut self, raw_type: usize) -> Result<(), Halt> {
        let model = self.model.clone();
        let raw = &model.raws[raw_type];
        let needed = self.state.full_read.as_ref().is_none_or(|full| full.sweep);
        let Some((scanned, (home, slot))) = self.scanned(raw).zip(raw.snapshots().next()).filter(|_| needed)
        else {
            return self.save_at(Position::End);
        };
        let rounds = self.state.seen / KEYS_PER_ROUND + 1;
        let (round, mut after) = self.run.position.round();
        let of_round = |key: &[u8]| Some(xxh3_64(key)).filter(|hash| hash % rounds == round);
        let seen = self.seen(raw, self.state.seen / rounds, of_round)?;
        loop {
            let chunk = self.host.store.scan(&self.pool.space(home), "", after.as_deref(), CHUNK)?;
            let mut commit = Commit::default();
            let list = commit.before.then(&wanted_spaces(raw)[0]);
            for (_, bytes) in chunk
                .iter()
                .filter(|(key, _)| of_round(key.as_bytes()).is_some_and(|hash| !seen.contains(&hash)))
            {
                let item = Item::decode(bytes).map_err(Error::from)?;
                if let Some(row) = item.elements(slot).find(|row| scanned.covers(row)) {
                    want_document(raw, field(row, number_field(raw).slot).as_str(), true, list);
                }
            }
            after = chunk.get(CHUNK - 1).map(|(key, _)| key.clone());
            self.move_to(match &after {
                Some(_) => Position::Round(round, after.clone()),
                None if round + 1 < rounds => Position::Round(round + 1, None),
                None => Position::End,
            });
            if after.is_none() || self.out_of_time() {
                return self.save(commit);
            }
            if !commit.before.is_empty() {
                self.save(commit)?;
            }
        }
    }

    fn seen(
        &self,
        raw: &RawType,
        expected: u64,
        hash: impl Fn(&[u8]) -> Option<u64>,
    ) -> Result<HashSet<u64, foldhash::fast::FixedState>, Halt> {
        let mut seen =
            HashSet::with_capacity_and_hasher(expected as usize, foldhash::fast::FixedState::default());
        let mut after = None;
        loop {
            let chunk = self.host.store.scan(&seen_space(raw), "", after.as_deref(), SEEN_CHUNK)?;
            for (_, packed) in &chunk {
                let lines = zstd::decode_all(&packed[..]).map_err(|_| Error::damaged())?;
                seen.extend(lines.split(|&byte| byte == b'\n').filter_map(&hash));
            }
            after = chunk.get(SEEN_CHUNK - 1).map(|(key, _)| key.clone());
            if after.is_none() {
                return Ok(seen);
            }
        }
    }
}
