//! What was sent to a target, when, and with what answer.
//!
//! Each answered batch leaves three records under its sequence number: a head, the list of its rows, and its body. A
//! search by id or by debtor reads the bodies only of the batches in which it has found something.

use std::collections::{BTreeMap, BTreeSet};

use duebridge_model::RowTypeId;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ledger::RowOutcome;
use crate::outbox::{DeliveryResult, Sent, StoredBatch, pack, unpack};
use crate::state::Committer;
use crate::store::{Chunks, WriteBatch};
use crate::writer::Writer;
use crate::{Error, Ledgers, Queued, RowState, Search, Variant};

const FORMAT: u32 = 1;
/// How many batches' records are in memory at a time.
const BATCHES: usize = 50;

/// The journal of one object.
pub struct Journal<'a> {
    ledgers: &'a Ledgers,
    heads: String,
    lists: String,
    bodies: String,
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    sent_at: Timestamp,
    run_id: String,
    variant: Variant,
    key: String,
    /// Of the rows that are not among the rejected.
    outcome: Outcome,
    /// The code and the message, by id.
    rejected: BTreeMap<String, (String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Stored,
    Rejected,
    /// The target may or may not have it.
    Unknown,
}

/// One version of a row that was sent.
#[derive(Debug, Clone)]
pub struct JournalEntry {
    pub id: String,
    /// Rises in the order of sending, across all objects.
    pub sequence: u64,
    pub sent_at: Timestamp,
    pub run_id: String,
    pub variant: Variant,
    pub idempotency_key: String,
    pub outcome: Outcome,
    /// The target's code and its own words.
    pub rejection: Option<(String, String)>,
    /// The key of its item.
    pub key: String,
    /// The number and the time, in microseconds, of the load that had last changed that item.
    pub load: Option<(u64, i64)>,
    pub row: serde_json::Value,
}

impl Ledgers {
    pub fn journal(&self, row_type: RowTypeId) -> Journal<'_> {
        let [heads, lists, bodies] = self.keyspaces.journal(self.object(row_type));
        Journal { ledgers: self, heads, lists, bodies }
    }
}

fn read_head(packed: &[u8]) -> Result<Head, Error> {
    let head: Head = serde_json::from_slice(&unpack(packed)?)?;
    Error::check_format("the journal", head.format, FORMAT).map(|()| head)
}

/// The packed list and body without some rows. The others keep their places in the body, so that the two records can
/// be replaced one after the other.
fn without(rows: &[Sent<'_>], mut body: Vec<u8>, is_unwanted: impl Fn(usize) -> bool) -> [Vec<u8>; 2] {
    let mut list = Vec::new();
    for (place, row) in rows.iter().enumerate() {
        match is_unwanted(place) {
            true => body.get_mut(row.range.clone()).unwrap_or_default().fill(b' '),
            false => list.extend_from_slice(row.entry),
        }
    }
    [pack(&list), pack(&body)]
}

impl Journal<'_> {
    /// The records of one batch. A version that the journal has already, with the same answer, is left out: a row that
    /// was only refreshed, or rejected once more.
    pub(crate) fn record(
        &self,
        committer: &Committer,
        batch: &Queued,
        stored: &StoredBatch,
        rows: &[Sent<'_>],
        result: &DeliveryResult<'_>,
    ) -> Result<WriteBatch, Error> {
        let mut writes = WriteBatch::default();
        let (outcome, mut rejected) = match result {
            DeliveryResult::Answered(rejections) => (Outcome::Stored, rejections.clone()),
            DeliveryResult::HeldBack if !batch.may_be_stored => return Ok(writes),
            DeliveryResult::HeldBack | DeliveryResult::Unknown => (Outcome::Unknown, Default::default()),
        };
        let mut is_repeat = Vec::with_capacity(rows.len());
        for Sent { row, .. } in rows {
            let is_rejected = !rejected.is_empty() && rejected.contains_key(&*row.state()?.id);
            let is_refreshed = row.counted.outcome == RowOutcome::Refreshed && outcome == Outcome::Stored;
            is_repeat.push(if is_rejected { batch.lane.is_known } else { is_refreshed });
        }
        if !is_repeat.contains(&false) {
            return Ok(writes);
        }
        rejected.retain(|_, _| !batch.lane.is_known);
        let now = || (committer.writer.settings.clock.now(), committer.state.run_id.clone());
        let (sent_at, run_id) = batch.sent.clone().unwrap_or_else(now);
        let head = Head {
            format: FORMAT,
            sent_at,
            run_id,
            variant: batch.variant.clone(),
            key: batch.key.clone(),
            outcome,
            rejected: rejected
                .values()
                .map(|it| (it.id.clone(), (it.code.clone(), it.message.clone())))
                .collect(),
        };
        let thinned =
            is_repeat.contains(&true).then(|| without(rows, stored.body.clone(), |row| is_repeat[row]));
        let [list, body] =
            thinned.as_ref().map_or([&stored.packed_list, &stored.packed_body], |it| it.each_ref());
        // Expiry finds records by their head, and an erasure by their list, so those come first.
        let key = format!("{:016}", batch.sequence);
        writes.then(&self.heads).put(&key, &pack(&serde_json::to_vec(&head)?));
        writes.then(&self.lists).put(&key, list);
        writes.then(&self.bodies).put(&key, body);
        Ok(writes)
    }

    /// Calls `visit` with the key and the list of each batch, oldest first.
    fn for_each(&self, mut visit: impl FnMut(&str, &[u8]) -> Result<(), Error>) -> Result<(), Error> {
        let store = self.ledgers.pool.store();
        for records in Chunks::new(BATCHES, |after, limit| store.scan(&self.lists, "", after, limit)) {
            records?.iter().try_for_each(|(key, list)| visit(key, &unpack(list)?))?;
        }
        Ok(())
    }

    /// `None` for a batch that is being written or has just expired.
    fn head_and_body(&self, key: &str) -> Result<Option<(Head, Vec<u8>)>, Error> {
        let store = self.ledgers.pool.store();
        let Some((head, body)) = store.get(&self.heads, key)?.zip(store.get(&self.bodies, key)?) else {
            return Ok(None);
        };
        Ok(Some((read_head(&head)?, unpack(&body)?)))
    }

    /// For each row of a list, its id if `pick` takes it. `pick` is given the key of the row's item too.
    fn picked(
        list: &[u8],
        pick: &mut dyn FnMut(&str, &RowState) -> bool,
    ) -> Result<Vec<Option<String>>, Error> {
        let id = |sent: &Sent<'_>| {
            Ok(Some(sent.row.state()?).filter(|row| pick(sent.key, row)).map(|row| row.id.into()))
        };
        Sent::list(list, &[])?.iter().map(id).collect()
    }

    /// Every version of the picked rows, oldest first.
    pub fn entries(&self, pick: &mut dyn FnMut(&str, &RowState) -> bool) -> Result<Vec<JournalEntry>, Error> {
        let mut entries = Vec::new();
        self.for_each(|key, list| {
            let ids = Self::picked(list, pick)?;
            let found = if ids.iter().any(Option::is_some) { self.head_and_body(key)? } else { None };
            let Some((head, body)) = found else { return Ok(()) };
            for (sent, id) in Sent::list(list, &body)?.into_iter().zip(ids) {
                let Some(id) = id else { continue };
                let rejection = head.rejected.get(&id).cloned();
                entries.push(JournalEntry {
                    id,
                    sequence: key.parse().map_err(|_| Error::damaged())?,
                    sent_at: head.sent_at,
                    run_id: head.run_id.clone(),
                    variant: head.variant.clone(),
                    idempotency_key: head.key.clone(),
                    outcome: if rejection.is_some() { Outcome::Rejected } else { head.outcome },
                    rejection,
                    key: sent.key.to_owned(),
                    load: (sent.origin.load > 0).then_some((sent.origin.load, sent.origin.time)),
                    // A batch of format 1 has only the bytes that were sent, which may be a line of CSV.
                    row: serde_json::from_slice(sent.json)
                        .unwrap_or_else(|_| String::from_utf8_lossy(sent.json).into()),
                });
            }
            Ok(())
        })?;
        Ok(entries)
    }

    /// The ids of the rows of which `pick` takes some version's JSON. It reads the whole journal.
    pub fn ids_where(&self, pick: &dyn Fn(&[u8]) -> bool) -> Result<BTreeSet<String>, Error> {
        let mut ids = BTreeSet::new();
        self.for_each(|key, list| {
            let body = self.head_and_body(key)?.map(|(_, body)| body).unwrap_or_default();
            for sent in Sent::list(list, &body)?.iter().filter(|sent| pick(sent.json)) {
                ids.insert(sent.row.state()?.id.into());
            }
            Ok(())
        })?;
        Ok(ids)
    }

    /// Shows `pick` the versions of rows, oldest first. It answers whether the version is one of those sought.
    pub(crate) fn search(
        &self,
        search: &Search,
        pick: &mut dyn FnMut(&str, &RowState) -> bool,
    ) -> Result<(), Error> {
        search.records(self.ledgers.pool.store(), &self.lists, BATCHES, |_, list| {
            Ok(Self::picked(&unpack(list)?, pick)?.iter().any(Option::is_some))
        })
    }

    /// Takes every version of the picked rows out. The list changes last, so this can be done again after a crash.
    pub(crate) fn erase(
        &self,
        writer: &Writer,
        search: &Search,
        pick: &mut dyn FnMut(&str, &RowState) -> bool,
    ) -> Result<(), Error> {
        search.records(self.ledgers.pool.store(), &self.lists, BATCHES, |key, list| {
            let list = &unpack(list)?;
            let ids = Self::picked(list, pick)?;
            if ids.iter().all(Option::is_none) {
                return Ok(false);
            }
            let (store, mut writes) = (self.ledgers.pool.store(), WriteBatch::default());
            if let Some(mut head) = store.get(&self.heads, key)?.as_deref().map(read_head).transpose()? {
                ids.iter().flatten().for_each(|id| drop(head.rejected.remove(id)));
                writes.then(&self.heads).put(key, &pack(&serde_json::to_vec(&head)?));
            }
            let body = store.get(&self.bodies, key)?.as_deref().map(unpack).transpose()?.unwrap_or_default();
            let [list, body] = without(&Sent::list(list, &[])?, body, |row| ids[row].is_some());
            writes.then(&self.bodies).put(key, &body);
            writes.then(&self.lists).put(key, &list);
            writer.write(&writes).and_then(|()| writer.renew_lease()).map(|()| false)
        })
    }

    /// Deletes the batches that were sent more than so many days ago.
    pub(crate) fn expire(&self, writer: &Writer, days: u32) -> Result<(), Error> {
        let now = writer.settings.clock.now();
        let kept = SignedDuration::from_hours(24 * i64::from(days));
        let (mut after, mut limit) = (None::<String>, 1);
        loop {
            let heads = writer.store.scan(&self.heads, "", after.as_deref(), limit)?;
            let (mut expired, mut is_done) = (Vec::new(), heads.len() < limit);
            for (key, head) in &heads {
                let age = now.duration_since(read_head(head)?.sent_at);
                // One that a wrong clock has dated ahead says nothing about those after it.
                is_done |= !age.is_negative() && age < kept;
                expired.extend((age >= kept).then(|| key.clone()));
            }
            [&self.bodies, &self.lists, &self.heads]
                .into_iter()
                .try_for_each(|space| writer.delete(space, &expired))?;
            if is_done {
                return Ok(());
            } else if !expired.is_empty() {
                writer.check_deadline()?;
            }
            (after, limit) = (heads.into_iter().next_back().map(|(key, _)| key), BATCHES);
        }
    }
}
