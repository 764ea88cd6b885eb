//! Keeps a request's body, so that it can be read several times.

use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tempfile::SpooledTempFile;

use super::error::{Cause, InputError};

const IN_MEMORY: usize = 1 << 20;
const BLOCK: usize = 64 << 10;

/// A body as it arrives: in memory while it is small, then in a file without a name.
pub struct Spool {
    file: SpooledTempFile,
    folder: PathBuf,
    size: u64,
    limit_mib: u64,
}

impl Spool {
    pub fn new(folder: &Path, limit_mib: u64) -> Self {
        let file = tempfile::spooled_tempfile_in(IN_MEMORY, folder);
        Self { file, folder: folder.to_owned(), size: 0, limit_mib }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn limit_mib(&self) -> u64 {
        self.limit_mib
    }

    /// Calls `each` with all of it, block by block, and last with an empty block.
    pub fn blocks(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        self.file.rewind()?;
        let mut block = Vec::with_capacity(BLOCK);
        loop {
            block.clear();
            (&mut self.file).take(BLOCK as u64).read_to_end(&mut block)?;
            each(&block)?;
            if block.is_empty() {
                return Ok(());
            }
        }
    }

    pub fn check_size(&self) -> Result<(), InputError> {
        self.check_room(self.size)
    }

    /// Whether a body of this length would keep the limit.
    pub fn check_room(&self, bytes: u64) -> Result<(), InputError> {
        if bytes <= self.limit_mib << 20 {
            return Ok(());
        }
        let remedy = "send it in parts, or raise `max_body_mib`";
        Err(Cause::TooLarge
            .because(format!("the body is over the limit of {} MiB; {remedy}", self.limit_mib)))
    }

    /// The content of a gzip body, which must keep the limit too; any other body as it is.
    pub fn unpacked(mut self) -> Result<Self, InputError> {
        if !self.head()?.starts_with(&[0x1f, 0x8b]) {
            return Ok(self);
        }
        self.file.rewind()?;
        let mut content = self.another();
        let mut packed = MultiGzDecoder::new(self.file);
        let mut block = vec![0; BLOCK];
        loop {
            let broken = |_| Cause::Malformed.because("the gzip body is damaged or cut off; send it again");
            let length = packed.read(&mut block).map_err(broken)?;
            if length == 0 {
                return Ok(content);
            }
            content.append(&block[..length])?;
            content.check_size()?;
        }
    }

    /// An empty one in the same folder.
    pub(super) fn another(&self) -> Self {
        Self::new(&self.folder, self.limit_mib)
    }

    /// From the start.
    pub(super) fn reader(&mut self) -> io::Result<BufReader<&mut SpooledTempFile>> {
        self.file.rewind()?;
        Ok(BufReader::with_capacity(BLOCK, &mut self.file))
    }

    pub(super) fn head(&mut self) -> io::Result<Vec<u8>> {
        self.file.rewind()?;
        let mut head = Vec::new();
        (&mut self.file).take(4096).read_to_end(&mut head)?;
        Ok(head)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
