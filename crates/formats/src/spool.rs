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
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self { file: tempfile::spooled_tempfile_in(IN_MEMORY, folder), folder: folder.to_owned() }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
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

    pub fn check_size(bytes: u64, limit_mib: u64) -> Result<(), InputError> {
        if bytes <= limit_mib << 20 {
            return Ok(());
        }
        let remedy = "send it in parts, or raise `max_body_mib`";
        Err(Cause::TooLarge.because(format!("the body is over the limit of {limit_mib} MiB; {remedy}")))
    }

    /// The content of a gzip body, which must keep the limit too; any other body as it is.
    pub fn unpacked(mut self, limit_mib: u64) -> Result<Self, InputError> {
        if !self.head()?.starts_with(&[0x1f, 0x8b]) {
            return Ok(self);
        }
        self.file.rewind()?;
        let (mut content, mut packed) = (self.another(), MultiGzDecoder::new(self.file));
        let (mut block, mut size) = (vec![0; BLOCK], 0);
        loop {
            let broken = |_| Cause::Malformed.because("the gzip body is damaged or cut off; send it again");
            let length = packed.read(&mut block).map_err(broken)?;
            if length == 0 {
                return Ok(content);
            }
            size += length as u64;
            Self::check_size(size, limit_mib)?;
            content.append(&block[..length])?;
        }
    }

    /// An empty one in the same folder.
    pub(super) fn another(&self) -> Self {
        Self::new(&self.folder)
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
