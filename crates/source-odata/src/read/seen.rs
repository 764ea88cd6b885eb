//! The keys that a long read has seen, and the stored items that it has not.

use std::collections::HashSet;

use duebridge_engine::source::Read;
use duebridge_engine::store::{Chunks, WriteBatch};
use duebridge_engine::{CHUNK, Error};
use duebridge_model::{Item, ItemTypeId, RawType, Update};
use twox_hash::XxHash3_64;

use super::phases::Position;
use super::whole::gone_keyspace;

/// How many seen keys are held at once, in about 18 MB. With more, the stored items are gone over in rounds.
const KEYS_PER_ROUND: u64 = 1_700_000;
const SEEN_CHUNK: usize = 50;
const MAX_QUEUED_PER_STEP: usize = 50_000;

/// The keys of the documents that the current scan has seen: for each chunk, their lines packed with zstd.
pub(super) fn keyspace_of(raw: &RawType) -> String {
    format!("seen/{}", raw.name)
}

/// Forgets what the last read has seen, and what it has missed.
pub(super) fn forget(read: &Read, records: &mut WriteBatch) -> Result<(), Error> {
    for (keyspace, limit) in [(keyspace_of(read.raw()), SEEN_CHUNK), (gone_keyspace(read.raw()), CHUNK)] {
        let gone = records.then(&keyspace);
        for chunk in
            Chunks::new(limit, |after, limit| read.run.pool.store().scan(&keyspace, "", after, limit))
        {
            chunk?.iter().for_each(|(key, _)| gone.delete(key));
        }
    }
    Ok(())
}

pub(super) fn note(read: &Read, updates: &[Update], records: &mut WriteBatch) -> Result<(), Error> {
    let home = read.raw().snapshots().next().map(|(home, _)| home);
    let keys: Vec<&str> =
        updates.iter().filter(|update| Some(update.item_type) == home).map(|update| &*update.key).collect();
    if !keys.is_empty() {
        let packed = zstd::bulk::compress(keys.join("\n").as_bytes(), 1).map_err(|_| Error::damaged())?;
        records.then(&keyspace_of(read.raw())).put(&format!("{:020}", read.load), &packed);
    }
    Ok(())
}

fn for_each(read: &Read, mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
    let keyspace = keyspace_of(read.raw());
    for chunk in
        Chunks::new(SEEN_CHUNK, |after, limit| read.run.pool.store().scan(&keyspace, "", after, limit))
    {
        for (_, packed) in chunk? {
            let lines = zstd::decode_all(&packed[..]).map_err(|_| Error::damaged())?;
            lines.split(|&byte| byte == b'\n').for_each(&mut visit);
        }
    }
    Ok(())
}

/// Shows `queue` the next stored items that were not seen; it says whether it has queued one. Gives where to go on,
/// and how many keys were seen.
pub(super) fn unseen_items(
    read: &Read,
    home: ItemTypeId,
    position: &Position,
    mut queue: impl FnMut(&str, &Item) -> Result<bool, Error>,
) -> Result<(Position, u64), Error> {
    let pool = &read.run.pool;
    let mut count = 0;
    for_each(read, |_| count += 1)?;
    let rounds = count / KEYS_PER_ROUND + 1;
    let (round, mut after) = position.round();
    let of_round = |key: &[u8]| Some(XxHash3_64::oneshot(key)).filter(|hash| hash % rounds == round);
    let mut seen =
        HashSet::with_capacity_and_hasher((count / rounds) as usize, foldhash::fast::FixedState::default());
    for_each(read, |key| seen.extend(of_round(key)))?;

    let mut queued = 0;
    loop {
        let mut unseen = Vec::new();
        after = pool.store().visit(&pool.space(home), after.as_deref(), CHUNK, &mut |key, bytes| {
            if of_round(key).is_some_and(|hash| !seen.contains(&hash)) {
                unseen.push((String::from_utf8_lossy(key).into_owned(), Item::decode(bytes)));
            }
        })?;
        for (key, item) in unseen {
            queued += usize::from(queue(&key, &item?)?);
        }
        let next = match after {
            None if round + 1 < rounds => Position::Round(round + 1, None),
            None => Position::End,
            Some(_) if queued >= MAX_QUEUED_PER_STEP || (read.run.is_out_of_time)() => {
                Position::Round(round, after)
            }
            Some(_) => continue,
        };
        return Ok((next, count));
    }
}

/// Whether the scan has shown no document at all.
pub(super) fn is_empty(read: &Read) -> Result<bool, Error> {
    Ok(read.run.pool.store().scan(&keyspace_of(read.raw()), "", None, 1)?.is_empty())
}
