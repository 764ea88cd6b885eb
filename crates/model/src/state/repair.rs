//! Changes to an item that no merge can make, because they take something back.

use super::{Cell, Collection, Element, Item, Version};
use crate::{Value, field};

impl Item {
    /// Moves every version later than `latest` back as far as it can go: to just above the item's true deletes
    /// and snapshots, or to 1970. The values stay, and the next update replaces them. Says whether any moved.
    pub fn backdate(&mut self, latest: i64) -> bool {
        if self.newest().is_none_or(|newest| newest.time <= latest) {
            return false;
        }
        let mut floor = 0;
        let mut future = Vec::new();
        self.each_version(|version, is_cutoff| match version.time {
            time if time > latest => future.push(time),
            time if is_cutoff => floor = floor.max(time),
            _ => {}
        });
        future.sort_unstable();
        future.dedup();
        let mut newest = None;
        self.each_version(|version, _| {
            if let Ok(rank) = future.binary_search(&version.time) {
                version.time = floor + 1 + rank as i64;
            }
            newest = newest.take().max(Some(version.clone()));
        });
        self.touched = self.touched.take().and(newest);
        true
    }

    /// Calls `each` with every version, and with whether that is of a delete or a snapshot.
    fn each_version(&mut self, mut each: impl FnMut(&mut Version, bool)) {
        self.deleted.iter_mut().for_each(|version| each(version, true));
        self.touched.iter_mut().for_each(|version| each(version, false));
        for cell in &mut self.cells {
            match cell {
                Cell::Empty => {}
                Cell::Attribute(version, _) => each(version, false),
                Cell::Collection(collection) => {
                    collection.snapshot.iter_mut().for_each(|version| each(version, true));
                    for element in &mut collection.elements {
                        element.deleted.iter_mut().for_each(|version| each(version, true));
                        let older = element.older.iter_mut().map(|(_, version)| version);
                        older.chain(&mut element.touched).for_each(|version| each(version, false));
                    }
                }
            }
        }
    }

    /// Takes out the values, deletes and snapshots of the picked loads. What those had replaced does not come back.
    pub fn forget_loads(&mut self, is_picked: impl Fn(u64) -> bool) {
        let is_gone = |version: &Version| is_picked(version.load);
        self.deleted.take_if(|version| is_gone(version));
        self.touched.take_if(|version| is_gone(version));
        for slot in 0..self.cells.len() {
            let stays = match &mut self.cells[slot] {
                Cell::Empty => false,
                Cell::Attribute(version, _) => !is_gone(version),
                Cell::Collection(collection) => {
                    collection.forget(&is_gone);
                    collection.newest().is_some()
                }
            };
            if !stays {
                self.cells[slot] = Cell::Empty;
            }
            self.touched = self.touched.take().max(self.version_of(slot).cloned());
        }
        while self.cells.pop_if(|cell| *cell == Cell::Empty).is_some() {}
    }
}

impl Collection {
    fn forget(&mut self, is_gone: &impl Fn(&Version) -> bool) {
        self.snapshot.take_if(|version| is_gone(version));
        self.elements.retain_mut(|element| {
            element.forget(is_gone);
            element.touched.is_some() || element.deleted.is_some()
        });
    }
}

impl Element {
    fn forget(&mut self, is_gone: &impl Fn(&Version) -> bool) {
        self.deleted.take_if(|version| is_gone(version));
        if !self.older.iter().map(|(_, version)| version).chain(&self.touched).any(is_gone) {
            return;
        }
        let kept = |slot| self.cell(slot).map(|(version, _)| version.clone()).filter(|it| !is_gone(it));
        let versions: Vec<Option<Version>> = (0..self.values.len()).map(kept).collect();
        let value = |(slot, version): (usize, &Option<Version>)| match version {
            Some(_) => field(&self.values, slot).clone(),
            None => Value::Absent,
        };
        self.values = versions.iter().enumerate().map(value).collect();
        let touched = self.touched.take().filter(|version| !is_gone(version));
        self.touched = touched.or_else(|| versions.iter().flatten().max().cloned());
        let older = versions.into_iter().enumerate().filter(|(_, version)| *version != self.touched);
        self.older = older.filter_map(|(slot, version)| Some((slot, version?))).collect();
    }
}
