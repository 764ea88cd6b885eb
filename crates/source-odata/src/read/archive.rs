//! SAP's replies in the archive, as `raw/DAY/RUN/LOAD-PART-SOURCE-FIRST-END.v1.json.gz` or `.zst`.
//!
//! Each is the reply as it came: in SAP's own gzip, or else packed with zstd. Rows `FIRST` up to `END` of it were loaded.

use std::borrow::Cow;
use std::io::Read as _;
use std::ops::Range;
use std::sync::Arc;

use duebridge_engine::source::Read;
use duebridge_engine::store::{Archive, Chunks};
use duebridge_engine::{CHUNK, Error};
use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::{Field, Rows};

const RAW: &str = "raw/";
const GZIP: &str = ".v1.json.gz";
const ZSTD: &str = ".v1.json.zst";
/// How a page starts from which rows were removed later. All its remaining rows count.
const THINNED: &str = r#"{"thinned":true,"#;
const LEVEL: i32 = 1;

/// The day under which a load of that time is filed.
pub(super) fn day(arrival: Timestamp) -> Date {
    arrival.to_zoned_datetime(TimeZone::UTC).date()
}

#[derive(Clone)]
pub struct PageArchive(pub Arc<dyn Archive>);

impl PageArchive {
    pub(super) fn put(&self, read: &Read, part: usize, rows: &Rows) -> Result<(), Error> {
        // Some servers' gzip hardly packs.
        let fit = |gzip: &&[u8]| gzip.len() < rows.body().len() / 4;
        let (ending, packed) = match rows.gzip().filter(fit) {
            Some(gzip) => (GZIP, Cow::Borrowed(gzip)),
            None => (ZSTD, pack(ZSTD, rows.body())?.into()),
        };
        let folder = format!("{RAW}{}/{}", day(read.run.arrival), read.run.id);
        let Range { start, end } = rows.range();
        Ok(self.0.put(
            &format!("{folder}/{:010}-{part:03}-{}-{start}-{end}{ending}", read.load, read.raw().name),
            &packed,
        )?)
    }

    /// Replaces a page by some of its rows. It keeps its name, so that no copy can be left behind.
    pub(super) fn replace(&self, name: &str, rows: &Rows) -> Result<(), Error> {
        let body = [THINNED.as_bytes(), rows.body().strip_prefix(b"{").ok_or_else(Error::damaged)?].concat();
        Ok(self.0.put(name, &pack(name, &body)?)?)
    }

    /// The names of some pages past `after`.
    pub(super) fn list(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>, Error> {
        Ok(self.0.list(RAW, after, limit)?)
    }

    pub(super) fn get(&self, name: &str, fields: &[Field]) -> Result<Rows, Error> {
        self.try_get(name, fields)?.ok_or_else(|| {
            Error::Source(format!(
                "the archived page {name} is missing or damaged; leave out `--run` to ask SAP"
            ))
        })
    }

    /// `None` if it is missing or damaged.
    pub(super) fn try_get(&self, name: &str, fields: &[Field]) -> Result<Option<Rows>, Error> {
        let (Some(page), Some(packed)) = (PageName::parse(name), self.0.get(name)?) else { return Ok(None) };
        let mut body = Vec::new();
        let unpacked = match name.ends_with(GZIP) {
            true => MultiGzDecoder::new(&packed[..]).read_to_end(&mut body).map(drop),
            false => zstd::stream::copy_decode(&packed[..], &mut body),
        };
        Ok(match unpacked {
            Err(_) => None,
            Ok(()) if body.starts_with(THINNED.as_bytes()) => Rows::parse_all(body, fields).ok(),
            Ok(()) => Rows::parse(body, fields, page.rows).ok(),
        })
    }

    /// The days that have pages, oldest first.
    pub(super) fn days(&self) -> Result<Vec<Date>, Error> {
        let mut days = Vec::new();
        let mut after = None::<String>;
        while let Some(name) = self.0.list(RAW, after.as_deref(), 1)?.pop() {
            let day = name.split('/').nth(1).and_then(|day| day.parse::<Date>().ok());
            days.extend(day);
            // No run's id sorts after a tilde.
            after = Some(day.map(|day| format!("{RAW}{day}/~")).filter(|end| *end > name).unwrap_or(name));
        }
        Ok(days)
    }

    /// The names of a day's pages, or of those of one run on that day.
    pub(super) fn names(&self, day: Date, run: Option<&str>) -> Result<Vec<String>, Error> {
        let prefix = run.map_or_else(|| format!("{RAW}{day}/"), |run| format!("{RAW}{day}/{run}/"));
        let chunks = Chunks::new(CHUNK, |after, limit| self.0.list(&prefix, after, limit));
        Ok(chunks.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Deletes the pages that are older than the retention.
    pub fn expire(&self, now: Timestamp, retention_days: u32) -> Result<(), Error> {
        let keep_from = format!("{RAW}{}", day(now).saturating_sub(i64::from(retention_days).days()));
        let mut limit = 1;
        loop {
            let mut names = self.0.list(RAW, None, limit)?;
            names.retain(|name| *name < keep_from);
            names.iter().try_for_each(|name| self.0.delete(name))?;
            if names.len() < limit {
                return Ok(());
            }
            limit = CHUNK;
        }
    }
}

/// Packs a page as the ending of its name says.
fn pack(name: &str, body: &[u8]) -> Result<Vec<u8>, Error> {
    let mut gzip = Vec::new();
    let packed = match name.ends_with(GZIP) {
        true => GzEncoder::new(body, Compression::fast()).read_to_end(&mut gzip).map(|_| gzip),
        false => zstd::bulk::compress(body, LEVEL),
    };
    packed.map_err(|error| Error::Source(format!("cannot pack a page: {error}")))
}

/// What a page's name says.
pub(super) struct PageName<'a> {
    pub load: u64,
    pub source: &'a str,
    pub rows: Range<usize>,
}

impl<'a> PageName<'a> {
    pub(super) fn parse(name: &'a str) -> Option<Self> {
        let file = name.strip_suffix(GZIP).or(name.strip_suffix(ZSTD))?.split('/').nth(3)?;
        let [load, _, source, first, end] = file.split('-').collect::<Vec<_>>()[..] else { return None };
        Some(Self { load: load.parse().ok()?, source, rows: first.parse().ok()?..end.parse().ok()? })
    }
}
