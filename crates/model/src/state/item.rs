use super::Collection;
use super::version::{Cutoff, Version, raise};
use crate::Value;

/// Everything known about one thing, or a change to it: the two have one form.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item {
    /// The newest delete. Nothing at or below it is kept.
    pub(crate) deleted: Option<Version>,
    /// The newest update above that delete.
    pub(crate) touched: Option<Version>,
    /// By slot, without empty cells at the end.
    pub(crate) cells: Vec<Cell>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Cell {
    #[default]
    Empty,
    /// The highest version wins.
    Attribute(Version, Value),
    /// Merged by element key, above the newest snapshot.
    Collection(Collection),
}

impl Item {
    pub fn tombstone(version: Version) -> Self {
        Self { deleted: Some(version), ..Self::default() }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.touched.is_some()
    }

    /// The highest version that went into it.
    #[inline]
    pub fn newest(&self) -> Option<&Version> {
        self.touched.as_ref().max(self.deleted.as_ref())
    }

    /// The version that last set an attribute or changed a collection.
    pub fn version_of(&self, slot: usize) -> Option<&Version> {
        match self.cells.get(slot)? {
            Cell::Empty => None,
            Cell::Attribute(version, _) => Some(version),
            Cell::Collection(collection) => collection.newest(),
        }
    }

    /// An attribute's value, or a collection's live elements as a list of records.
    #[inline]
    pub fn value(&self, slot: usize) -> Value {
        match self.cells.get(slot) {
            None | Some(Cell::Empty) => Value::Absent,
            Some(Cell::Attribute(_, value)) => value.clone(),
            Some(Cell::Collection(collection)) => collection.to_list(),
        }
    }

    /// The fields of a collection's live elements, in key order.
    pub fn elements(&self, slot: usize) -> impl Iterator<Item = &crate::Record> {
        self.keyed_elements(slot).map(|(_, values)| values)
    }

    fn keyed_elements(&self, slot: usize) -> impl Iterator<Item = (&str, &crate::Record)> {
        let collection = match self.cells.get(slot) {
            Some(Cell::Collection(collection)) => Some(collection),
            _ => None,
        };
        collection
            .into_iter()
            .flat_map(Collection::live)
            .map(|element| (element.key.as_str(), &element.values))
    }

    /// Whether both have an element with the same key in the same collection.
    pub fn shares_element(&self, other: &Self) -> bool {
        (0..other.cells.len()).any(|slot| {
            other.keyed_elements(slot).any(|(key, _)| self.keyed_elements(slot).any(|(own, _)| own == key))
        })
    }

    /// Whether both say the same, whatever their versions.
    #[inline]
    pub fn same_values(&self, other: &Self) -> bool {
        let same = |slot| match (self.cells.get(slot), other.cells.get(slot)) {
            (Some(Cell::Attribute(_, a)), Some(Cell::Attribute(_, b))) => a == b,
            (Some(Cell::Attribute(..)), _) | (_, Some(Cell::Attribute(..))) => false,
            _ => self.keyed_elements(slot).eq(other.keyed_elements(slot)),
        };
        self.is_live() == other.is_live() && (0..self.cells.len().max(other.cells.len())).all(same)
    }

    #[inline]
    pub(crate) fn set(&mut self, slot: usize, cell: Cell) {
        while self.cells.len() < slot {
            self.cells.push(Cell::Empty);
        }
        match self.cells.get_mut(slot) {
            Some(place) => *place = cell,
            None => self.cells.push(cell),
        }
    }

    pub fn merge(&mut self, other: Self) {
        if self.newest().is_none() {
            *self = other;
            return;
        }
        raise(&mut self.deleted, other.deleted);
        raise(&mut self.touched, other.touched);
        if self.cells.len() < other.cells.len() {
            self.cells.resize_with(other.cells.len(), Cell::default);
        }
        for (cell, other) in self.cells.iter_mut().zip(other.cells) {
            match (cell, other) {
                (_, Cell::Empty) => {}
                (Cell::Attribute(ours, _), Cell::Attribute(theirs, _)) if *ours >= theirs => {}
                (Cell::Collection(ours), Cell::Collection(theirs)) => ours.merge(theirs),
                (cell, other) => *cell = other,
            }
        }
        if self.deleted.is_some() {
            self.apply_tombstone();
        }
    }

    fn apply_tombstone(&mut self) {
        let cutoff = Cutoff { deleted: self.deleted.as_ref(), snapshot: None };
        cutoff.trim(&mut self.touched);
        for cell in &mut self.cells {
            let stays = match cell {
                Cell::Empty => false,
                Cell::Attribute(version, _) => cutoff.keeps(version),
                Cell::Collection(collection) => {
                    collection.trim(cutoff.deleted);
                    collection.newest().is_some()
                }
            };
            if !stays {
                *cell = Cell::Empty;
            }
        }
        while self.cells.pop_if(|cell| *cell == Cell::Empty).is_some() {}
    }

    /// Forgets the tombstones of the item and its elements from before `time`, in microseconds, so that
    /// an update older than them would count again. Says whether there were any.
    pub fn purge(&mut self, time: i64) -> bool {
        let forget =
            |tombstone: &mut Option<Version>| tombstone.take_if(|version| version.time < time).is_some();
        let mut found = forget(&mut self.deleted);
        for cell in &mut self.cells {
            if let Cell::Collection(collection) = cell {
                collection.elements.retain_mut(|element| {
                    found |= forget(&mut element.deleted);
                    element.deleted.is_some() || element.touched.is_some()
                });
            }
        }
        found
    }

    /// About how many values its collections hold in memory, deleted elements included.
    pub fn cell_count(&self) -> usize {
        const PER_ELEMENT: usize = 6;
        let elements = self.cells.iter().flat_map(|cell| match cell {
            Cell::Collection(collection) => &collection.elements[..],
            _ => &[],
        });
        elements.map(|element| PER_ELEMENT + element.values.len()).sum()
    }

    /// At most how many bytes JSON's escapes add to its texts.
    pub fn escape_bytes(&self) -> usize {
        fn of(value: &Value) -> usize {
            match value {
                Value::Text(text) => crate::escape_bytes(text.as_bytes()),
                Value::List(parts) | Value::Record(parts) => parts.iter().map(of).sum(),
                _ => 0,
            }
        }
        (0..self.cells.len()).map(|slot| of(&self.value(slot))).sum()
    }

    /// Takes out, without a tombstone, the elements of a collection that `unwanted` picks.
    pub fn forget_elements(&mut self, slot: usize, unwanted: impl Fn(&[Value]) -> bool) {
        if let Some(Cell::Collection(collection)) = self.cells.get_mut(slot) {
            collection.elements.retain(|element| !unwanted(&element.values));
        }
    }
}
