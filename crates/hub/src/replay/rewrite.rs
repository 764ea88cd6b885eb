//! Goes through the stored items and the new updates side by side, and works out what each item becomes.

use std::collections::BTreeSet;

use duebridge_model::{Item, ItemTypeId, Update};

use super::mapped::{Covered, SortedUpdates};
use super::report::Replay;
use crate::canonical::CanonicalItems;
use crate::error::Result;
use crate::records::PAGE;
use crate::size::{Fold, STEP_BYTES, Size};

/// The new updates of one item.
struct Renewal {
    item_type: ItemTypeId,
    key: String,
    loads: BTreeSet<u64>,
    /// `None` once they have become too many.
    changes: Option<Fold>,
}

/// An item that has no room for its updates, with the last load among those.
pub(super) type Overflow = (u64, ItemTypeId, String);

pub(super) struct Rewrite<'a, W> {
    items: &'a CanonicalItems,
    covered: &'a Covered,
    report: &'a mut Replay,
    /// Is given the items that differ, some at a time.
    write: W,
    changed: Vec<Update>,
    bytes: usize,
    overflows: Vec<Overflow>,
}

impl<'a, W: FnMut(&[Update]) -> Result<()>> Rewrite<'a, W> {
    pub(super) fn new(
        items: &'a CanonicalItems,
        covered: &'a Covered,
        report: &'a mut Replay,
        write: W,
    ) -> Self {
        Self { items, covered, report, write, changed: Vec::new(), bytes: 0, overflows: Vec::new() }
    }

    pub(super) fn run(mut self, updates: SortedUpdates) -> Result<Vec<Overflow>> {
        let items = self.items;
        let of_type = |item_type| {
            items.scan(item_type, None).map(move |it| it.map(|(key, item)| (item_type, key, item)))
        };
        let mut stored = items.model().items.ids().flat_map(of_type).peekable();
        // Deals with the stored items before this renewal's, and then with its own. Without one, it deals with the rest.
        let mut advance = |renewal: Option<Renewal>| -> Result<()> {
            let place = renewal.as_ref().map(|renewal| (renewal.item_type, renewal.key.as_str()));
            let mut own = Item::default();
            let is_due = |(of, key, _): &(ItemTypeId, String, Item)| {
                place.is_none_or(|place| (*of, key.as_str()) <= place)
            };
            while let Some(next) = stored.next_if(|next| next.as_ref().map_or(true, is_due)) {
                let (item_type, key, item) = next?;
                match place == Some((item_type, &key)) {
                    true => own = item,
                    false => self.renew(Renewal::new(item_type, key), item)?,
                }
            }
            renewal.map_or(Ok(()), |renewal| self.renew(renewal, own))
        };
        let mut current: Option<Renewal> = None;
        updates.drain(|Update { item_type, key, change }| {
            if let Some(done) = current.take_if(|it| (it.item_type, it.key.as_str()) != (item_type, &key)) {
                advance(Some(done))?;
            }
            current.get_or_insert_with(|| Renewal::new(item_type, key.into())).add(change);
            Ok(())
        })?;
        if current.is_some() {
            advance(current)?;
        }
        advance(None)?;
        self.flush().map(|()| self.overflows)
    }

    fn renew(&mut self, Renewal { item_type, key, loads, changes }: Renewal, old: Item) -> Result<()> {
        let merged = changes.map(|changes| {
            let mut new = old.clone();
            new.forget_loads(|load| self.covered.takes_back(load, &loads));
            new.merge(changes.finish());
            new
        });
        if merged.as_ref() == Some(&old) {
            return Ok(());
        }
        let old_size = Size::of(&old);
        let measured = merged.map(|new| (Size::of(&new), new)).filter(|(size, _)| size.may_follow(old_size));
        let Some((size, new)) = measured else {
            self.report.items_too_large += 1;
            self.overflows.push((loads.last().copied().unwrap_or(0), item_type, key));
            return Ok(());
        };
        self.report.compare(&self.items.model().items[item_type], &key, &old, &new);
        drop(old);
        self.changed.push(Update { item_type, key: key.into(), change: new });
        self.bytes += old_size.bytes + size.bytes;
        if self.bytes >= STEP_BYTES || self.changed.len() >= 10 * PAGE { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let changed = std::mem::take(&mut self.changed);
        if changed.is_empty() { Ok(()) } else { (self.write)(&changed) }
    }
}

impl Renewal {
    fn new(item_type: ItemTypeId, key: String) -> Self {
        Self { item_type, key, loads: BTreeSet::new(), changes: Some(Fold::default()) }
    }

    fn add(&mut self, change: Item) {
        self.loads.extend(change.newest().map(|version| version.load));
        if let Some(changes) = &mut self.changes {
            changes.add(change);
        }
        self.changes.take_if(|changes| changes.is_overfull());
    }
}
