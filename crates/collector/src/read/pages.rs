//! SAP's replies in the archive, as `raw/DAY/RUN/LOAD-PART-SOURCE-FIRST-END.v1.json.gz` or `.zst`.
//!
//! Each is the reply as it came: in SAP's own gzip, or else packed with zstd. Rows `FIRST` up to `END` of it were loaded.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use duebridge_engine::CHUNK;
use duebridge_engine::store::Archive;
use duebridge_source_odata::{Client, Field, Rows};
use flate2::bufread::MultiGzDecoder;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::{Host, RunError};

const RAW: &str = "raw/";
/// Pages that are no loads, on their way from one host to another.
const SCRATCH: &str = "scratch/";
const GZIP: &str = ".v1.json.gz";
const ZSTD: &str = ".v1.json.zst";
const LEVEL: i32 = 1;

/// The day under which a load of that time is filed.
pub(crate) fn day(arrival: Timestamp) -> Date {
    arrival.to_zoned_datetime(TimeZone::UTC).date()
}

/// Where one run's pages of one source go.
pub(super) struct Shelf {
    archive: Arc<dyn Archive>,
    folder: String,
    source: String,
}

impl Shelf {
    pub(super) fn new(
        archive: Arc<dyn Archive>,
        lasting: bool,
        arrival: Timestamp,
        run: &str,
        source: &str,
    ) -> Self {
        let folder = format!("{}{}/{run}", if lasting { RAW } else { SCRATCH }, day(arrival));
        Self { archive, folder, source: source.to_owned() }
    }

    /// Stores a reply without any secret that `sap` has echoed into it, and gives its name.
    pub(super) fn put(&self, load: u64, part: usize, rows: &Rows, sap: &Client) -> Result<String, RunError> {
        let body = sap.redact(rows.body());
        // A gzip header has room for a name and a comment, and some servers' gzip hardly packs.
        let fit = |gzip: &&[u8]| {
            gzip.len() < body.len() / 4
                && [&body, &sap.redact(gzip)].iter().all(|bytes| matches!(bytes, Cow::Borrowed(_)))
        };
        let (ending, packed) = match rows.gzip().filter(fit) {
            Some(gzip) => (GZIP, Cow::Borrowed(gzip)),
            None => {
                let packed = zstd::bulk::compress(&body, LEVEL);
                (
                    ZSTD,
                    packed.map_err(|error| RunError::Failed(format!("cannot pack a page: {error}")))?.into(),
                )
            }
        };
        let (Self { folder, source, .. }, Range { start, end }) = (self, rows.range());
        let name = format!("{folder}/{load:010}-{part:03}-{source}-{start}-{end}{ending}");
        self.archive.put(&name, &packed)?;
        Ok(name)
    }
}

/// What a page's name says.
pub(crate) struct PageName<'a> {
    pub load: u64,
    pub source: &'a str,
    pub rows: Range<usize>,
}

impl<'a> PageName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let [_, _, _, file] =
            name.strip_suffix(GZIP).or(name.strip_suffix(ZSTD))?.split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let [load, _, source, first, end] = file.split('-').collect::<Vec<_>>()[..] else { return None };
        Some(Self { load: load.parse().ok()?, source, rows: first.parse().ok()?..end.parse().ok()? })
    }
}

pub(crate) fn get(archive: &dyn Archive, name: &str, fields: &[Field]) -> Result<Rows, RunError> {
    let lost = || {
        RunError::Failed(format!(
            "the archived page {name} is missing or damaged; the next run reads it from SAP again"
        ))
    };
    let (page, packed) = (PageName::parse(name).ok_or_else(lost)?, archive.get(name)?.ok_or_else(lost)?);
    let mut body = Vec::new();
    let unpacked = match name.ends_with(GZIP) {
        true => MultiGzDecoder::new(&packed[..]).read_to_end(&mut body).map(drop),
        false => zstd::stream::copy_decode(&packed[..], &mut body),
    };
    unpacked.map_err(|_| lost())?;
    Ok(Rows::parse(body, fields, page.rows)?)
}

/// Deletes the pages that are older than the retention.
pub(crate) fn expire(host: &Host, now: Timestamp) -> Result<(), RunError> {
    let keep_from = format!("{RAW}{}", day(now).saturating_sub(i64::from(host.config.retention_days).days()));
    let mut limit = 1;
    loop {
        let mut names = host.raw.list(RAW, None, limit)?;
        names.retain(|name| *name < keep_from);
        names.iter().try_for_each(|name| host.raw.delete(name))?;
        if names.len() < limit {
            return Ok(());
        }
        limit = CHUNK;
    }
}
