//! Turns raw items into updates, a slice at a time.
//!
//! A slice is composed and compared while it is still in the processor's cache, which a whole page is not.

use std::collections::HashSet;

use compact_str::CompactString;
use duebridge_model::{ItemTypeId, Mapper, RawTypeId, Record, Stamp, Update, field, unpad};

use super::compose::group;

/// How a load is cut.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The item type that comes in slices. The others come with the last.
    pub item_type: ItemTypeId,
    pub rows: usize,
}

pub(super) enum Dropped {
    Erased,
    /// Why it belongs to no item.
    SetAside(String),
}

pub(super) enum Slice {
    Filled,
    /// The raw items do not come in the order of their items' keys.
    OutOfOrder,
    End,
}

pub(super) struct Slices<'a> {
    pub mapper: Mapper<'a>,
    pub raw_type: RawTypeId,
    pub records: Box<dyn Iterator<Item = Record> + 'a>,
    /// Without one, the whole load is one slice.
    pub cut: Option<Cut>,
    /// The slot in which a record names its debtor, and the debtors who are erased.
    pub erased: Option<(usize, &'a HashSet<String>)>,
    pub progress: SliceProgress,
}

#[derive(Default)]
pub(super) struct SliceProgress {
    /// The raw items that gave no update.
    pub dropped: Vec<(Record, Dropped)>,
    /// The updates that come with the last slice.
    pub for_last: Vec<Update>,
    /// The last item so far, since its rows may go on in the next slice.
    unfinished: Option<Update>,
    /// The highest key that was given out.
    given: CompactString,
    pub ended: bool,
}

impl Slices<'_> {
    /// Fills `updates` with the next slice, [grouped](group). No item is in two slices, and the keys of the sliced type
    /// rise from each to the next.
    pub(super) fn next(&mut self, updates: &mut Vec<Update>) -> Slice {
        updates.clear();
        if self.progress.ended {
            return Slice::End;
        }
        updates.extend(self.progress.unfinished.take());
        let rows = self.cut.map_or(usize::MAX, |cut| cut.rows);
        self.progress.ended = self.map(rows, updates) < rows;
        let progress = &mut self.progress;
        if let Some(Cut { item_type, .. }) = self.cut {
            progress.for_last.extend(updates.extract_if(.., |update| update.item_type != item_type));
            group(updates);
            if updates.first().is_some_and(|first| first.key <= progress.given) {
                return Slice::OutOfOrder;
            }
        }
        if progress.ended {
            updates.append(&mut progress.for_last);
            group(updates);
        } else {
            progress.unfinished = updates.pop();
            updates.last().into_iter().for_each(|last| progress.given.clone_from(&last.key));
        }
        Slice::Filled
    }

    /// Says how many raw items it took.
    fn map(&mut self, most: usize, updates: &mut Vec<Update>) -> usize {
        let stamp = Stamp::default();
        let mut taken = 0;
        for record in self.records.by_ref().take(most) {
            if self
                .erased
                .is_some_and(|(slot, erased)| erased.contains(unpad(field(&record, slot).as_str().trim())))
            {
                self.progress.dropped.push((record, Dropped::Erased));
            } else if let Err(reason) = self.mapper.map(self.raw_type, &record, &stamp, updates) {
                self.progress.dropped.push((record, Dropped::SetAside(reason.to_string())));
            }
            taken += 1;
        }
        taken
    }
}
