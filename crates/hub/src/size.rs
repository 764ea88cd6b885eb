//! How large an item may grow, so that composing and publishing it takes bounded memory.

use duebridge_model::Item;

use crate::error::Result;

/// It leaves room for the longest raw item.
pub(crate) const MAX_BYTES: usize = 20 << 20;
const MAX_CELLS: usize = 2_000_000;
/// An item of fewer stored bytes cannot be over either limit.
pub(crate) const SURELY_SMALL: usize = 1 << 20;
/// How many bytes of items and updates are merged or published at a time.
pub(crate) const STEP_BYTES: usize = 8 << 20;

pub(crate) const TOO_LARGE: &str = "an item would grow past 20 MiB or two million values; give its elements an item type \
                                    of their own in the model, and replay";

/// An item's stored bytes with what JSON's escapes add to them, and the values that its collections hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub bytes: usize,
    cells: usize,
}

impl Size {
    pub(crate) fn of(item: &Item) -> Self {
        let mut encoded = Vec::new();
        item.encode(&mut encoded);
        Self { bytes: encoded.len() + item.escape_bytes(), cells: item.cell_count() }
    }

    /// An item that 0.1.0 has let grow past a limit may still change, as long as it grows no more.
    pub(crate) fn may_follow(self, old: Self) -> bool {
        self.bytes <= MAX_BYTES.max(old.bytes) && self.cells <= MAX_CELLS.max(old.cells)
    }
}

/// Takes entries up to `limit`, or until they have [`STEP_BYTES`], and says whether more follow.
pub(crate) fn one_page<T>(
    entries: impl Iterator<Item = Result<T>>,
    limit: usize,
    bytes_of: impl Fn(&T) -> usize,
) -> Result<(Vec<T>, bool)> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        let entry = entry?;
        if page.len() == limit || bytes >= STEP_BYTES {
            return Ok((page, true));
        }
        bytes += bytes_of(&entry);
        page.push(entry);
    }
    Ok((page, false))
}

/// Merges one item's updates in pairs, so that many of them take no quadratic time.
#[derive(Default)]
pub(crate) struct Fold {
    /// Each with the number of updates in it, which falls from one to the next.
    parts: Vec<(u64, Item)>,
}

impl Fold {
    pub(crate) fn add(&mut self, mut item: Item) {
        let mut count = 1;
        while let Some((more, mut earlier)) = self.parts.pop_if(|(size, _)| *size == count) {
            earlier.merge(item);
            (count, item) = (count + more, earlier);
        }
        self.parts.push((count, item));
    }

    /// Whether the part that was merged last has too many values, so that adding more is of no use.
    pub(crate) fn is_overfull(&self) -> bool {
        self.parts.last().is_some_and(|(_, item)| item.cell_count() > MAX_CELLS)
    }

    pub(crate) fn finish(self) -> Item {
        self.parts.into_iter().rev().fold(Item::default(), |later, (_, mut item)| {
            item.merge(later);
            item
        })
    }
}
