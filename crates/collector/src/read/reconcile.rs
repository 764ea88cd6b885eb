//! Finds what no date delta can see. A scan changes no item: it only asks for documents to be read again.

use std::collections::HashSet;

use duebridge_engine::store::Chunks;
use duebridge_engine::{CHUNK, Commit, Error, Work};
use duebridge_model::{Item, RawType, RawTypeId, RowTypeId, Update, field};
use duebridge_source_odata::Rows;
use twox_hash::XxHash3_64;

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

/// The documents that one unit has seen.
#[derive(Default)]
pub(super) struct Sightings {
    lines: String,
    count: u64,
}

impl Sightings {
    pub(super) fn note(&mut self, raw: &RawType, updates: &[Update]) {
        let home = raw.snapshots().next().map(|(home, _)| home);
        for update in updates.iter().filter(|update| Some(update.item_type) == home) {
            if self.count > 0 {
                self.lines.push('\n');
            }
            self.lines.push_str(&update.key);
            self.count += 1;
        }
    }
}

impl Session<'_> {
    pub(super) fn keep_sightings(
        &mut self,
        raw: &RawType,
        sightings: &Sightings,
        commit: &mut Commit,
    ) -> Result<(), Halt> {
        if sightings.count > 0 {
            self.state.seen += sightings.count;
            let packed = zstd::bulk::compress(sightings.lines.as_bytes(), 1).map_err(|_| Error::damaged())?;
            commit.before.then(&seen_space(raw)).put(&format!("{:020}", self.state.load), &packed);
        }
        Ok(())
    }

    /// One unit of a scan.
    pub(super) fn compare(
        &mut self,
        row_type: RowTypeId,
        raw_type: RawTypeId,
        parts: &[Rows],
        next: &Position,
    ) -> Result<(), Halt> {
        let model = self.model.clone();
        let (raw, planned) = (&model.raws[raw_type], streams(&model, row_type, raw_type));
        let (scanned, (home, slot)) =
            self.scanned(raw).zip(raw.snapshots().next()).ok_or_else(Error::damaged)?;
        let (space, seen) = (&wanted_spaces(raw)[0], self.counter(row_type, Some(scanned.clone())));
        let any_asked = !self.host.store.scan(space, "", None, 1)?.is_empty();
        let number = |document: &Update| {
            let first = document.change.elements(slot).next();
            first.map(|row| field(row, number_field(raw).slot).as_str().to_owned()).unwrap_or_default()
        };
        self.sliced(Some(home), |session, cut| {
            let mut slices = session.slices(&model, raw_type, parts, cut)?;
            let mut plan = session.publisher.start_plan(&model, row_type, &seen);
            let (mut commit, mut sightings) = (Commit::default(), Sightings::default());
            let (list, mut documents, mut work) = (commit.before.then(space), Vec::new(), Vec::new());
            while slices.next(&mut documents) {
                documents.retain(|update| update.item_type == home);
                sightings.note(raw, &documents);
                if any_asked {
                    session.drop_asked(space, &mut documents, number)?;
                }
                let keys: Vec<&str> = documents.iter().map(|document| &*document.key).collect();
                let stored = session.pool.items(home, &keys)?;
                for (document, item) in documents.drain(..).zip(stored) {
                    if document
                        .change
                        .elements(slot)
                        .eq(item.elements(slot).filter(|row| scanned.covers(row)))
                    {
                        work.push(Work { key: document.key, item, read: true });
                    } else {
                        want_document(raw, &number(&document), false, list);
                    }
                }
                // Planning what is unchanged counts it, sums it, and holds it against what the Loader has accepted.
                if planned && !session.publisher.plan_more(&mut plan, &work)? {
                    return Ok(false);
                }
                work.clear();
            }
            if slices.out_of_order {
                return Ok(false);
            }
            if planned {
                session.publisher.conclude(plan, &mut commit)?;
            }
            session.keep_sightings(raw, &sightings, &mut commit)?;
            session.finish_unit(next, commit, planned).map(|()| true)
        })
    }

    /// Leaves out the documents that will be read again anyway.
    fn drop_asked(
        &self,
        space: &str,
        documents: &mut Vec<Update>,
        number: impl Fn(&Update) -> String,
    ) -> Result<(), Halt> {
        let keys: Vec<String> = documents.iter().map(|document| document_key(&number(document))).collect();
        let (keys, mut asked) =
            (keys.iter().map(String::as_str).collect::<Vec<_>>(), vec![false; documents.len()]);
        self.host.store.get_many(space, &keys, &mut |index, _| asked[index] = true)?;
        let mut asked = asked.into_iter();
        documents.retain(|_| asked.next() == Some(false));
        Ok(())
    }

    /// Asks for each stored document that the scan, which has finished, should have seen and did not.
    pub(crate) fn sweep(&mut self, raw_type: RawTypeId) -> Result<(), Halt> {
        let model = self.model.clone();
        let raw = &model.raws[raw_type];
        let needed = self.state.full_read.as_ref().is_none_or(|full| full.sweep);
        let Some((scanned, (home, slot))) = self.scanned(raw).zip(raw.snapshots().next()).filter(|_| needed)
        else {
            return self.save_at(Position::End);
        };
        let rounds = self.state.seen / KEYS_PER_ROUND + 1;
        let (round, mut after) = self.run.position.round();
        let of_round = |key: &[u8]| Some(XxHash3_64::oneshot(key)).filter(|hash| hash % rounds == round);
        let seen = self.seen(raw, self.state.seen / rounds, of_round)?;
        let space = self.pool.space(home);
        loop {
            let (mut commit, mut unseen) = (Commit::default(), Vec::new());
            after = self.host.store.visit(&space, after.as_deref(), CHUNK, &mut |key, bytes| {
                if of_round(key).is_some_and(|hash| !seen.contains(&hash)) {
                    unseen.push(Item::decode(bytes));
                }
            })?;
            let list = commit.before.then(&wanted_spaces(raw)[0]);
            for item in unseen {
                if let Some(row) = item.map_err(Error::from)?.elements(slot).find(|row| scanned.covers(row)) {
                    want_document(raw, field(row, number_field(raw).slot).as_str(), true, list);
                }
            }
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
        let space = seen_space(raw);
        for chunk in Chunks::new(SEEN_CHUNK, |after, limit| self.host.store.scan(&space, "", after, limit)) {
            for (_, packed) in chunk? {
                let lines = zstd::decode_all(&packed[..]).map_err(|_| Error::damaged())?;
                seen.extend(lines.split(|&byte| byte == b'\n').filter_map(&hash));
            }
        }
        Ok(seen)
    }
}
