//! Rows as each version's JSON. Written straight to bytes, since benchmarks wait for it.

use std::io::{self, Write};

use jiff::civil::Date;

use super::SapOptions;
use super::projection::Projection;
use super::scan::children;
use super::schema::{Cell, Kind, Row, Service, Version};

pub(super) const BACK_END: &str = "http://backend.invalid:8000";
const LAST_SECOND: i64 = 86_399;

pub(super) struct Renderer<'a> {
    pub service: &'a Service,
    pub options: &'a SapOptions,
    pub exact: bool,
    pub drops_zeros: bool,
    pub out: Vec<u8>,
}

impl Renderer<'_> {
    pub fn page(
        &mut self,
        rows: &[Row<'_>],
        projection: &Projection,
        count: Option<usize>,
        next: Option<&str>,
    ) -> io::Result<()> {
        let set = self.options.set_name(projection.entity);
        let (list, next_name, end) = match self.service.version {
            Version::V2 => {
                self.out.extend_from_slice(b"{\"d\":{");
                count.map_or(Ok(()), |count| write!(self.out, "\"__count\":\"{count}\","))?;
                ("results", "__next", "}}")
            }
            Version::V4 => {
                write!(self.out, "{{\"@odata.context\":\"$metadata#{set}\",")?;
                let quote = if self.exact { "\"" } else { "" };
                count.map_or(Ok(()), |count| write!(self.out, "\"@odata.count\":{quote}{count}{quote},"))?;
                ("value", "@odata.nextLink", "}")
            }
        };
        write!(self.out, "\"{list}\":")?;
        self.list(rows, projection)?;
        if let Some(next) = next {
            write!(self.out, ",\"{next_name}\":")?;
            serde_json::to_writer(&mut self.out, next)?;
        }
        self.out.write_all(end.as_bytes())
    }

    pub fn single(&mut self, row: Row<'_>, projection: &Projection) -> io::Result<()> {
        let wrapped = self.service.version == Version::V2;
        self.out.write_all(if wrapped { b"{\"d\":" } else { b"" })?;
        self.row(row, projection)?;
        self.out.write_all(if wrapped { b"}" } else { b"" })
    }

    fn list(&mut self, rows: &[Row<'_>], projection: &Projection) -> io::Result<()> {
        self.out.push(b'[');
        for row in rows {
            self.separate();
            self.row(*row, projection)?;
        }
        self.out.write_all(b"]")
    }

    fn separate(&mut self) {
        if !matches!(self.out.last(), Some(b'[' | b'{')) {
            self.out.push(b',');
        }
    }

    fn name(&mut self, name: &str) {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
    }

    fn row(&mut self, row: Row<'_>, projection: &Projection) -> io::Result<()> {
        let (options, v2) = (self.options, self.service.version == Version::V2);
        let uri = if v2 { self.uri(row, projection) } else { String::new() };
        self.out.push(b'{');
        if v2 {
            let (namespace, set) = (self.service.namespace, options.set_name(projection.entity));
            write!(
                self.out,
                r#""__metadata":{{"id":"{uri}","uri":"{uri}","type":"{namespace}.{set}Type"}}"#
            )?;
        }
        for property in &projection.properties {
            self.name(options.field_name(property));
            self.cell((property.read)(row, options), property.kind)?;
        }
        for (name, inner) in &projection.navigations {
            self.name(name);
            match inner {
                None => write!(self.out, r#"{{"__deferred":{{"uri":"{uri}/{name}"}}}}"#)?,
                Some(inner) => {
                    self.out.write_all(if v2 { b"{\"results\":" } else { b"" })?;
                    self.list(&children(row, inner.entity.table), inner)?;
                    self.out.write_all(if v2 { b"}" } else { b"" })?;
                }
            }
        }
        self.out.write_all(b"}")
    }

    /// Nothing reads it, but it gives a V2 row the bulk that it has in practice.
    fn uri(&self, row: Row<'_>, projection: &Projection) -> String {
        let key =
            projection.entity.key().iter().filter_map(|property| match (property.read)(row, self.options) {
                Cell::Number(number) => {
                    let (name, width) = (self.options.field_name(property), property.kind.width());
                    Some(format!("{name}='{number:0width$}'"))
                }
                _ => None,
            });
        let key = key.collect::<Vec<_>>().join(",");
        format!("{BACK_END}{}/{}({key})", self.service.path, self.options.set_name(projection.entity))
    }

    fn cell(&mut self, cell: Cell<'_>, kind: Kind) -> io::Result<()> {
        match cell {
            Cell::Null => self.out.write_all(b"null"),
            Cell::Text(text) => Ok(serde_json::to_writer(&mut self.out, text)?),
            Cell::Number(number) if self.drops_zeros => write!(self.out, "\"{number}\""),
            Cell::Number(number) => write!(self.out, "\"{number:0width$}\"", width = kind.width()),
            Cell::Flag(flag) => write!(self.out, "{flag}"),
            Cell::Amount(amount) if self.exact => write!(self.out, "\"{amount}\""),
            Cell::Amount(amount) => write!(self.out, "{}", amount.normalize()),
            Cell::Date(date) => self.date(date, kind),
        }
    }

    fn date(&mut self, date: Date, kind: Kind) -> io::Result<()> {
        let seconds = || date.duration_since(Date::constant(1970, 1, 1)).as_secs();
        match (self.service.version, kind) {
            (Version::V2, Kind::DayStart) => write!(self.out, r#""\/Date({}+0000)\/""#, seconds() * 1_000),
            (Version::V2, Kind::DayEnd) => {
                write!(self.out, r#""\/Date({}+0000)\/""#, (seconds() + LAST_SECOND) * 1_000)
            }
            (Version::V2, _) => write!(self.out, r#""\/Date({})\/""#, seconds() * 1_000),
            (Version::V4, Kind::DayStart) => write!(self.out, "\"{date}T00:00:00Z\""),
            (Version::V4, Kind::DayEnd) => write!(self.out, "\"{date}T23:59:59Z\""),
            (Version::V4, _) => write!(self.out, "\"{date}\""),
        }
    }
}
