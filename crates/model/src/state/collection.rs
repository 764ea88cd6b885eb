use compact_str::CompactString;

use super::version::{Cutoff, Version, raise};
use crate::{Record, Value, field};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Collection {
    /// The newest snapshot. Nothing below it is kept.
    pub snapshot: Option<Version>,
    /// In key order.
    pub elements: Vec<Element>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Element {
    pub key: CompactString,
    pub deleted: Option<Version>,
    pub touched: Option<Version>,
    pub values: Record,
    /// The slots that were set before `touched`, in order. Mostly there are none.
    pub older: Vec<(usize, Version)>,
}

impl Collection {
    pub(crate) fn live(&self) -> impl Iterator<Item = &Element> {
        self.elements.iter().filter(|element| element.touched.is_some())
    }

    #[inline]
    pub(crate) fn to_list(&self) -> Value {
        let record = |element: &Element| Value::Record(element.values.clone());
        // An iterator of known length is collected with one allocation.
        Value::List(match self.elements.iter().all(|element| element.touched.is_some()) {
            true => self.elements.iter().map(record).collect(),
            false => self.live().map(record).collect(),
        })
    }

    pub(crate) fn newest<'a>(&'a self) -> Option<&'a Version> {
        let newer =
            |newest, element: &'a Element| element.touched.as_ref().max(element.deleted.as_ref()).max(newest);
        self.elements.iter().fold(self.snapshot.as_ref(), newer)
    }

    /// Puts elements that were pushed in any order into that of their keys, and merges those with one key.
    /// Two runs that are each in order take linear time.
    pub(crate) fn restore_order(&mut self) {
        if self.elements.is_sorted_by(|a, b| a.key < b.key) {
            return;
        }
        self.elements.sort_by(|a, b| a.key.cmp(&b.key));
        self.elements.dedup_by(|later, earlier| {
            let same = later.key == earlier.key;
            if same {
                earlier.merge(std::mem::take(later));
            }
            same
        });
    }

    #[inline]
    fn insert(&mut self, element: Element) {
        if self.elements.last().is_none_or(|last| last.key < element.key) {
            return self.elements.push(element);
        }
        match self.elements.binary_search_by(|known| known.key.cmp(&element.key)) {
            Ok(index) => self.elements[index].merge(element),
            Err(index) => self.elements.insert(index, element),
        }
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        if other.snapshot > self.snapshot {
            self.snapshot = other.snapshot.clone();
            self.trim(None);
        } else if other.snapshot < self.snapshot {
            other.snapshot = self.snapshot.clone();
            other.trim(None);
        }
        // Each insertion moves all that follows it, which only pays for a few.
        if other.elements.len() <= 8 {
            return other.elements.into_iter().for_each(|element| self.insert(element));
        }
        self.elements.reserve_exact(other.elements.len());
        self.elements.append(&mut other.elements);
        self.restore_order();
    }

    /// Drops what the snapshot or the item's tombstone has overtaken.
    pub(super) fn trim(&mut self, deleted: Option<&Version>) {
        Cutoff { deleted, snapshot: None }.trim(&mut self.snapshot);
        let cutoff = Cutoff { deleted, snapshot: self.snapshot.as_ref() };
        self.elements.retain_mut(|element| {
            cutoff.trim(&mut element.deleted);
            element.trim(cutoff);
            element.touched.is_some() || element.deleted.is_some()
        });
    }
}

impl Element {
    pub(super) fn cell(&self, slot: usize) -> Option<(&Version, &Value)> {
        let value = Some(field(&self.values, slot)).filter(|value| **value != Value::Absent)?;
        let older = self.older.iter().find(|(known, _)| *known == slot).map(|(_, version)| version);
        Some((older.or(self.touched.as_ref())?, value))
    }

    fn merge(&mut self, other: Self) {
        let touched = self.touched.clone().max(other.touched.clone());
        let mut older = Vec::new();
        let newest = |slot| {
            let cells = [self.cell(slot), other.cell(slot)].into_iter().flatten();
            let Some((version, value)) = cells.max_by_key(|(version, _)| *version) else {
                return Value::Absent;
            };
            if Some(version) != touched.as_ref() {
                older.push((slot, version.clone()));
            }
            value.clone()
        };
        self.values = (0..self.values.len().max(other.values.len())).map(newest).collect();
        (self.touched, self.older) = (touched, older);
        raise(&mut self.deleted, other.deleted);
        let deleted = self.deleted.clone();
        self.trim(Cutoff { deleted: deleted.as_ref(), snapshot: None });
    }

    fn trim(&mut self, cutoff: Cutoff<'_>) {
        cutoff.trim(&mut self.touched);
        if self.touched.is_none() {
            self.values = Record::default();
            self.older.clear();
        } else if self.older.iter().any(|(_, version)| !cutoff.keeps(version)) {
            let mut values = self.values.to_vec();
            for (slot, _) in self.older.extract_if(.., |(_, version)| !cutoff.keeps(version)) {
                values[slot] = Value::Absent;
            }
            self.values = values.into();
        }
    }
}
