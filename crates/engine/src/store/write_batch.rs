/// After this many entries, a group takes their size for that of the rest, and reserves room.
const SAMPLE: usize = 64;
/// The most that is reserved for values, since a few huge ones at the start say little about the rest.
const MAX_ROOM: usize = 16 << 20;

/// What one [`Store::write`](super::Store::write) puts and deletes, as ordered groups.
#[derive(Debug, Default, Clone)]
pub struct WriteBatch {
    groups: Vec<Group>,
}

/// Puts and deletes in one space, in any key order. Of two entries for one key, the later counts.
#[derive(Debug, Clone)]
pub struct Group {
    space: String,
    // Two buffers instead of two allocations for each of many thousand entries.
    keys: String,
    values: Vec<u8>,
    entries: Vec<Entry>,
    expected: usize,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    key_end: usize,
    value_end: usize,
    delete: bool,
}

impl WriteBatch {
    /// Starts a group that lands after all earlier ones.
    pub fn then(&mut self, space: &str) -> &mut Group {
        let index = self.groups.len();
        self.groups.push(Group::new(space));
        &mut self.groups[index]
    }

    pub fn push(&mut self, group: Group) {
        self.groups.push(group);
    }

    pub fn append(&mut self, later: WriteBatch) {
        self.groups.extend(later.groups);
    }

    /// The groups that have entries.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| !group.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.groups().next().is_none()
    }
}

impl Group {
    pub fn new(space: &str) -> Self {
        Self {
            space: space.to_owned(),
            keys: String::new(),
            values: Vec::new(),
            entries: Vec::new(),
            expected: 0,
        }
    }

    pub fn space(&self) -> &str {
        &self.space
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A hint of how many entries there will be, so that the buffers grow once and not many times.
    pub fn anticipate(&mut self, entries: usize) {
        self.expected = entries;
    }

    #[cold]
    fn make_room(&mut self) {
        let more = self.expected.saturating_sub(SAMPLE);
        self.keys.reserve(self.keys.len().div_ceil(SAMPLE) * (more + more / 8));
        self.values.reserve((self.values.len().div_ceil(SAMPLE) * (more + more / 8)).min(MAX_ROOM));
        self.entries.reserve(more);
    }

    pub fn put(&mut self, key: &str, value: &[u8]) {
        self.put_with(key, |out| out.extend_from_slice(value));
    }

    /// Puts the value that `write` appends to the buffer it is given.
    pub fn put_with(&mut self, key: &str, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.values);
        self.close(key, false);
    }

    pub fn delete(&mut self, key: &str) {
        self.close(key, true);
    }

    #[inline]
    fn close(&mut self, key: &str, delete: bool) {
        self.keys.push_str(key);
        self.entries.push(Entry { key_end: self.keys.len(), value_end: self.values.len(), delete });
        if self.entries.len() == SAMPLE {
            self.make_room();
        }
    }

    /// Each key once, in key order, with its value or `None` for a delete.
    pub fn sorted(&self) -> Vec<(&str, Option<&[u8]>)> {
        let (mut key_start, mut value_start) = (0, 0);
        let mut all = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let value = (!entry.delete).then(|| &self.values[value_start..entry.value_end]);
            all.push((&self.keys[key_start..entry.key_end], value));
            (key_start, value_start) = (entry.key_end, entry.value_end);
        }
        if all.is_sorted_by(|a, b| a.0 < b.0) {
            return all;
        }
        all.sort_by_key(|(key, _)| *key);
        all.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            if same {
                earlier.1 = later.1;
            }
            same
        });
        all
    }
}
