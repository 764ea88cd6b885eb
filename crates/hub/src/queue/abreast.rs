//! Cuts a composition out of several large loads at once.
//!
//! Each load is in the order of its keys. If twenty loads about the same items were composed one after the other, each
//! would rewrite most of the store. Side by side, a composition covers one stretch of keys, and writes each item once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use compact_str::CompactString;

use super::chunk::CHUNK_BYTES;
use super::entries::{COMPOSITION_BYTES, Queue, Segment, Waiting};
use crate::error::Result;

/// A chunk of each is in memory at the same time.
const MOST_LOADS: usize = 64;

/// Reads the keys of one load's raw items.
struct Cursor {
    segment: Segment,
    /// The key and the size of each further raw item of the current chunk.
    ahead: std::vec::IntoIter<(CompactString, usize)>,
}

impl Queue {
    /// Like [`Self::next_segments`], but large loads that do not fit one composition together are all cut at
    /// one key.
    pub(crate) fn next_segments_abreast(&self, most: u64) -> Result<Vec<Segment>> {
        let loads = self.abreast()?;
        if loads.len() < 2 {
            return self.next_segments(most);
        }
        let cursor = |waiting| Cursor { segment: Segment { waiting, size: 0 }, ahead: Default::default() };
        let mut cursors: Vec<Cursor> = loads.into_iter().map(cursor).collect();
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            heads.extend(cursor.next(self)?.map(|(key, bytes)| Reverse((key, index, bytes))));
        }
        let (mut count, mut total_bytes) = (0, 0);
        while let Some(Reverse((_, index, bytes))) = heads.pop() {
            let cursor = &mut cursors[index];
            cursor.segment.size += 1;
            count += 1;
            total_bytes += bytes as u64;
            if count == most || total_bytes >= COMPOSITION_BYTES {
                break;
            }
            heads.extend(cursor.next(self)?.map(|(key, bytes)| Reverse((key, index, bytes))));
        }
        Ok(cursors.into_iter().map(|cursor| cursor.segment).filter(|segment| segment.size > 0).collect())
    }

    /// The large loads at the head of the queue. Once some are begun, no later one joins, since its low keys would
    /// keep their high ones waiting for as long as loads go on arriving.
    fn abreast(&self) -> Result<Vec<Waiting>> {
        let fits =
            |it: &Waiting| it.is_large() && it.bytes.iter().all(|&bytes| bytes <= 2 * CHUNK_BYTES as u64);
        let head = self.loads().take(MOST_LOADS).take_while(|waiting| waiting.as_ref().map_or(true, fits));
        let mut loads = head.collect::<Result<Vec<_>>>()?;
        if let Some(last) = loads.iter().rposition(|waiting| waiting.done > 0) {
            loads.truncate(last + 1);
        }
        Ok(loads)
    }
}

impl Cursor {
    /// The raw item that follows the segment.
    fn next(&mut self, queue: &Queue) -> Result<Option<(CompactString, usize)>> {
        if self.ahead.len() == 0 {
            let Segment { waiting, size } = &self.segment;
            let rest = Waiting { done: waiting.done + size, ..waiting.clone() };
            let Some(segment) = rest.segments().next() else { return Ok(None) };
            for chunk in queue.read_chunks(&[segment])? {
                self.ahead = chunk.keys()?.into_iter();
            }
        }
        Ok(self.ahead.next())
    }
}
