//! The run table as a workbook or as CSV. Times are in the schedule's zone, like the days of the filter.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use duebridge_config::{Invalid, is_formula};
use duebridge_control_api::Manifest;
use duebridge_http_server::Paging;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::visit::Visit;
use super::{handler, run_table, runs};
use crate::brief::{RunState, dropped_by_rule, unmappable, was_killed};
use crate::error::{Error, Result};
use crate::{Handler, Run, RunBrief};

/// The file is built in memory. Either limit is over a year of runs at every quarter of an hour.
const MOST_BYTES: usize = 64 << 20;
const MOST_ROWS: u32 = 250_000;

/// One object of one run.
struct Line<'a> {
    run: &'a RunBrief,
    object: &'a str,
    status: &'static str,
    /// None if the run did not reach it.
    manifest: Option<&'a Manifest>,
}

enum Cell {
    Empty,
    Text(String),
    Count(u64),
    Time(Timestamp),
}

impl Line<'_> {
    fn count(&self, read: fn(&Manifest) -> u64) -> Cell {
        self.manifest.map(read).map_or(Cell::Empty, Cell::Count)
    }

    fn time(&self, read: fn(&Manifest) -> Option<Timestamp>) -> Cell {
        self.manifest.and_then(read).map_or(Cell::Empty, Cell::Time)
    }

    fn text(&self, read: fn(&Manifest) -> Option<String>) -> Cell {
        self.manifest.and_then(read).filter(|text| !text.is_empty()).map_or(Cell::Empty, Cell::Text)
    }
}

/// A name, a width in characters, and the value.
type Column = (&'static str, u8, fn(&Line) -> Cell);

const COLUMNS: [Column; 21] = [
    ("run_id", 28, |line| Cell::Text(line.run.run_id.clone())),
    ("started_at", 20, |line| Cell::Time(line.run.started_at)),
    ("finished_at", 20, |line| line.time(|it| it.finished_at.filter(|_| !was_killed(it)))),
    ("object", 20, |line| Cell::Text(line.object.into())),
    ("watermark_from", 20, |line| line.time(|it| it.watermark_from)),
    ("watermark_to", 20, |line| line.time(|it| it.watermark_to)),
    ("received", 12, |line| line.count(|it| it.received)),
    ("in_window", 13, |line| line.manifest.and_then(|it| it.in_window).map_or(Cell::Empty, Cell::Count)),
    ("stored", 12, |line| line.count(|it| it.stored)),
    ("rejected", 12, |line| line.count(|it| it.rejected)),
    ("rejected_local", 16, |line| line.count(|it| it.rejected_local)),
    ("merged", 12, |line| line.count(|it| it.merged)),
    ("unchanged", 13, |line| line.count(|it| it.unchanged)),
    ("held", 10, |line| line.count(|it| it.held)),
    ("carried", 12, |line| line.count(|it| it.carried)),
    ("status", 13, |line| Cell::Text(line.status.into())),
    ("error", 50, |line| line.text(|it| it.error.clone())),
    ("reasons", 50, |line| line.text(reasons)),
    ("dropped_by_rule", 18, |line| line.count(dropped_by_rule)),
    ("not_mappable", 16, |line| line.count(unmappable)),
    ("catch_up", 12, |line| {
        Cell::Count(line.run.caught_up.iter().any(|object| object == line.object).into())
    }),
];

fn reasons(manifest: &Manifest) -> Option<String> {
    let all = manifest
        .reasons
        .iter()
        .map(|why| format!("{} {}: {}", why.count, run_table::kind(why.kind), why.code));
    Some(all.collect::<Vec<_>>().join(" | "))
}

/// Hands `write` each line that passes the filters, with its number from 1.
fn each_line(
    visit: &Visit,
    handler: &Handler,
    mut write: impl FnMut(u32, &[Cell]) -> Result<()>,
) -> Result<()> {
    let wanted = runs::wanted(visit, handler)?;
    let (mut paging, mut rows, mut bytes) = (Paging::first(100), 0, 0);
    loop {
        let page = visit.app.runs.list(&visit.actor, &handler.record.id, &wanted, &paging)?;
        for Run { brief: run, manifests, .. } in &page.items {
            let reached = manifests.iter().filter(|manifest| wanted.shows(manifest)).map(|manifest| Line {
                run,
                object: &manifest.object,
                status: run.state_of(manifest, visit.now).as_str(),
                manifest: Some(manifest),
            });
            let status = if run.state(visit.now) == RunState::Running { "waiting" } else { "not reached" };
            let absent = wanted.not_reached(run).into_iter().map(|object| Line {
                run,
                object,
                status,
                manifest: None,
            });
            for line in reached.chain(absent) {
                let cells = COLUMNS.map(|column| column.2(&line));
                rows += 1;
                bytes += cells
                    .iter()
                    .map(|cell| if let Cell::Text(text) = cell { text.len() } else { 8 })
                    .sum::<usize>();
                if rows > MOST_ROWS || bytes > MOST_BYTES {
                    return Err(Invalid::at(
                        "",
                        "the export would be over 250,000 rows or 64 MiB; narrow it with From and To",
                    )
                    .into());
                }
                write(rows, &cells)?;
            }
        }
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            return Ok(());
        }
    }
}

fn download(handler: &Handler, ending: &str, kind: &str, file: Vec<u8>) -> Response {
    let name = format!("attachment; filename=\"{}-runs.{ending}\"", handler.record.id);
    ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &name)], file).into_response()
}

pub(super) fn csv(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let zone = handler.record.schedule.zone();
    // Without the byte order mark, Excel misreads umlauts.
    let mut file =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{feff}"));
    file.write_record(COLUMNS.map(|column| column.0)).map_err(Error::storage)?;
    let text = |cell: &Cell| match cell {
        Cell::Empty => String::new(),
        Cell::Text(text) => inert(text),
        Cell::Count(count) => count.to_string(),
        Cell::Time(time) => time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
    };
    each_line(visit, &handler, |_, cells| file.write_record(cells.iter().map(text)).map_err(Error::storage))?;
    Ok(download(&handler, "csv", "text/csv; charset=utf-8", file.into_inner().map_err(Error::storage)?))
}

pub(super) fn xlsx(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let schedule = &handler.record.schedule;
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet_with_constant_memory();
    let mut sheet = sheet.and_then(|sheet| Sheet::begin(sheet, schedule.zone())).map_err(Error::storage)?;
    let mut last = 0;
    each_line(visit, &handler, |row, cells| {
        last = row;
        sheet.write(row, cells).map_err(Error::storage)
    })?;
    sheet.cells.autofilter(0, 0, last, COLUMNS.len() as u16 - 1).map_err(Error::storage)?;
    let file = workbook.save_to_buffer().map_err(Error::storage)?;
    Ok(download(&handler, "xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", file))
}

struct Sheet<'a> {
    cells: &'a mut Worksheet,
    zone: TimeZone,
    time: Format,
}

impl<'a> Sheet<'a> {
    fn begin(cells: &'a mut Worksheet, zone: TimeZone) -> Result<Self, XlsxError> {
        // A cell has no zone, so the sheet's name gives it. That cannot hold a slash.
        let city = zone.iana_name().and_then(|name| name.rsplit('/').next()).unwrap_or("UTC");
        cells.set_name(format!("Runs ({city:.18} time)"))?.set_freeze_panes(1, 0)?;
        for (column, (name, width, _)) in (0..).zip(COLUMNS) {
            cells.set_column_width(column, width)?.write_string_with_format(
                0,
                column,
                name,
                &Format::new().set_bold(),
            )?;
        }
        Ok(Self { cells, zone, time: Format::new().set_num_format("yyyy-mm-dd hh:mm:ss") })
    }

    fn write(&mut self, row: u32, cells: &[Cell]) -> Result<(), XlsxError> {
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Empty => continue,
                Cell::Text(text) => self.cells.write_string(row, column, text)?,
                Cell::Count(count) => self.cells.write_number(row, column, *count as f64)?,
                Cell::Time(time) => {
                    let local = self.zone.to_datetime(*time).strftime("%Y-%m-%dT%H:%M:%S").to_string();
                    match ExcelDateTime::parse_from_str(&local) {
                        Ok(time) => self.cells.write_datetime_with_format(row, column, time, &self.time)?,
                        // Excel has no date before 1900.
                        Err(_) => self.cells.write_string(row, column, local)?,
                    }
                }
            };
        }
        Ok(())
    }
}

/// Puts `'` wherever a spreadsheet could start a cell with a formula. A German Excel splits at
/// semicolons and line ends whatever the quotes say, so the start of the text is not the only such place.
fn inert(text: &str) -> String {
    let guard = |piece: &str| {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        format!("{}{piece}", if is_formula(start) { "'" } else { "" })
    };
    text.split_inclusive([';', '\t', '\r', '\n']).map(guard).collect()
}
