//! Puts a load's raw items in the order of their keys, in bounded memory.
//!
//! Their versions are stamped already, so the order changes no result. But where a load is split, what belongs
//! to one item stays together, and each composition rewrites one stretch of the store and not all of it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use compact_str::CompactString;

const RUN_BYTES: usize = 8 << 20;
const BUFFER: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Sorter {
    folder: PathBuf,
    /// How many bytes are sorted in memory, to make one run in the file.
    run_bytes: usize,
    values: Vec<u8>,
    entries: Vec<(CompactString, Range<usize>)>,
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), run_bytes: RUN_BYTES, ..Self::default() }
    }

    /// Adds the value that `write` appends to the buffer it is given.
    pub(crate) fn add(&mut self, key: &str, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let start = self.values.len();
        write(&mut self.values);
        self.entries.push((key.into(), start..self.values.len()));
        if self.values.len() + size_of_val(&self.entries[..]) >= self.run_bytes {
            self.write_run()?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        let mut out = BufWriter::with_capacity(BUFFER, self.file.insert(file));
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        for (key, range) in self.entries.drain(..) {
            for part in [key.as_bytes(), &self.values[range]] {
                out.write_all(&u32::try_from(part.len()).map_err(io::Error::other)?.to_le_bytes())?;
                out.write_all(part)?;
            }
        }
        self.values.clear();
        self.runs.push(self.runs.last().map_or(0, |run| run.end)..out.stream_position()?);
        Ok(())
    }

    /// Calls `each` with every value. Those of one key come in the order in which they were added.
    pub(crate) fn drain<E: From<io::Error>>(
        mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.file.is_some() {
            self.write_run()?;
        }
        let Self { file: Some(file), runs, .. } = &self else {
            self.entries.sort_by(|a, b| a.0.cmp(&b.0));
            return self.entries.into_iter().try_for_each(|(_, range)| each(&self.values[range]));
        };
        let open = |left: &Range<u64>| BufReader::with_capacity(BUFFER, Run { file, left: left.clone() });
        let (mut runs, mut heads): (Vec<_>, _) = (runs.iter().map(open).collect(), BinaryHeap::new());
        for (index, run) in runs.iter_mut().enumerate() {
            let mut key = Vec::new();
            if read_part(run, &mut key)? {
                heads.push(Reverse((key, index)));
            }
        }
        let mut value = Vec::new();
        while let Some(Reverse((mut key, index))) = heads.pop() {
            read_part(&mut runs[index], &mut value)?;
            each(&value)?;
            if read_part(&mut runs[index], &mut key)? {
                heads.push(Reverse((key, index)));
            }
        }
        Ok(())
    }
}

struct Run<'a> {
    file: &'a File,
    left: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let most = (self.left.end - self.left.start).min(out.len() as u64) as usize;
        let length = self.file.read_at(&mut out[..most], self.left.start)?;
        self.left.start += length as u64;
        Ok(length)
    }
}

/// `false` at the end of the run.
fn read_part(run: &mut BufReader<Run<'_>>, part: &mut Vec<u8>) -> io::Result<bool> {
    if run.buffer().is_empty() && run.get_ref().left.is_empty() {
        return Ok(false);
    }
    let mut length = [0; 4];
    run.read_exact(&mut length)?;
    part.resize(u32::from_le_bytes(length) as usize, 0);
    run.read_exact(part).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_size_of_run_gives_a_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        let entry = |index: usize| ("k".repeat(rng.usize(..30)), index.to_string().repeat(rng.usize(..200)));
        let entries: Vec<_> = (0..1000).map(entry).collect();
        let mut expected = entries.clone();
        expected.sort_by_key(|(key, _)| key.clone());
        for run_bytes in [1, 5000, 200_000, usize::MAX] {
            let (mut sorter, mut wanted) =
                (Sorter { run_bytes, ..Sorter::new(&std::env::temp_dir()) }, expected.iter());
            entries.iter().for_each(|(key, value)| sorter.add(key, |out| out.extend(value.bytes())).unwrap());
            let compare = |value: &[u8]| {
                assert_eq!(value, wanted.next().unwrap().1.as_bytes());
                Ok::<_, io::Error>(())
            };
            sorter.drain(compare).unwrap();
            assert_eq!(wanted.next(), None);
        }
    }
}
