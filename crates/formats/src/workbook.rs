//! Writes a workbook's first sheet as a list, with one line for each of its rows.
//!
//! Text and dates stand in quotes and numbers do not, so that a number is never ambiguous. A line break in a
//! text is written as `\r`, and a formula that has an error or no saved value as `#`.

use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{
    CellErrorType, Data, DataRef, Reader, Sheet, SheetType, SheetVisible, Xls, XlsError, XlsOptions, Xlsx,
};

use crate::error::{Cause, InputError, MAX_COLUMNS};
use crate::number_format;
use crate::spool::Spool;

/// As many as a spreadsheet has.
const MAX_ROWS: u32 = 1 << 20;
/// An `.xls` is held in memory with all its sheets.
const MAX_XLS_MIB: u64 = 32;
const MAX_XLS_CELLS: usize = 2_000_000;
/// Of an `.xlsx`, only the shared texts and the styles are. These limits count unpacked bytes.
const MAX_SHARED_TEXT_MIB: u64 = 64;
const MAX_STYLES_MIB: u64 = 2;

pub(crate) fn is_workbook(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0")
}

/// Gives the list, and the names of the other sheets.
pub(crate) fn first_sheet(body: &mut Spool) -> Result<(Spool, Vec<String>), InputError> {
    let mut writer = SheetWriter { list: body.another(), row: 0, column: None };
    let is_zip = body.head()?.starts_with(b"PK");
    // calamine indexes into what a damaged file tells it, and may panic.
    let read = AssertUnwindSafe(|| if is_zip { xlsx(body, &mut writer) } else { xls(body, &mut writer) });
    let others = catch_unwind(read).map_err(unreadable)??;
    writer.list.append(b"\n")?;
    Ok((writer.list, others))
}

fn xlsx(body: &mut Spool, writer: &mut SheetWriter) -> Result<Vec<String>, InputError> {
    let limit_mib = body.limit_mib();
    check_parts(body.reader()?, limit_mib)?;
    let mut workbook = Xlsx::new(body.reader()?).map_err(unreadable)?;
    let (name, others) = choose(workbook.sheets_metadata())?;
    // The library gives a cell's formula or its style, so the sheet is read twice.
    let mut unsaved = Vec::new();
    let mut formulas = workbook.worksheet_cells_reader(&name).map_err(unreadable)?;
    while let Some(cell) = formulas.next_cell_with_formula_metadata().map_err(unreadable)? {
        if cell.formula.is_some() && cell.value == DataRef::Empty {
            unsaved.push(cell.pos);
        }
    }
    drop(formulas);
    let mut unsaved = unsaved.into_iter().peekable();
    let mut cells = workbook.worksheet_cells_reader(&name).map_err(unreadable)?;
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let format = format.map_or("", |format| &format.format_code);
        let value = match unsaved.next_if_eq(&cell.get_position()) {
            Some(_) => Data::Error(CellErrorType::NA),
            None => cell.get_value().clone().into(),
        };
        writer.write(cell.get_position(), &value, format)?;
    }
    Ok(others)
}

fn xls(body: &mut Spool, writer: &mut SheetWriter) -> Result<Vec<String>, InputError> {
    if body.size() > MAX_XLS_MIB << 20 {
        return Err(too_large());
    }
    let mut options = XlsOptions::default();
    options.max_cells = MAX_XLS_CELLS;
    let mut workbook = Xls::new_with_options(body.reader()?, options).map_err(|error| match error {
        XlsError::CellLimitExceeded { .. } => too_large(),
        other => unreadable(other),
    })?;
    let (name, others) = choose(workbook.sheets_metadata())?;
    let sheet = workbook.worksheet_range(&name).map_err(unreadable)?;
    let (top, left) = sheet.start().unwrap_or_default();
    for (row, column, value) in sheet.used_cells() {
        writer.write((top + row as u32, left + column as u32), value, "")?;
    }
    Ok(others)
}

/// Unpacks each part once and keeps nothing, since an archive's own sizes may be wrong.
fn check_parts(archive: impl Read + Seek, limit_mib: u64) -> Result<(), InputError> {
    const BLOCK: u64 = 1 << 20;
    let mut archive = zip::ZipArchive::new(archive).map_err(unreadable)?;
    let mut total = 0;
    let mut block = Vec::new();
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let most_mib = match name.rsplit(['/', '\\']).next() {
            Some("sharedstrings.xml") => MAX_SHARED_TEXT_MIB,
            Some("styles.xml" | "workbook.xml" | "workbook.xml.rels") => MAX_STYLES_MIB,
            _ => limit_mib,
        };
        let mut size = 0;
        loop {
            block.clear();
            let length = (&mut part).take(BLOCK).read_to_end(&mut block).map_err(unreadable)? as u64;
            size += length;
            total += length;
            // No spreadsheet has a cell of a megabyte.
            let has_endless_cell = length == BLOCK && name.ends_with(".xml") && !block.contains(&b'<');
            if size > most_mib << 20 || total > limit_mib << 20 || has_endless_cell {
                return Err(too_large());
            }
            if length < BLOCK {
                break;
            }
        }
    }
    Ok(())
}

/// The first sheet that a user sees, and the others.
fn choose(sheets: &[Sheet]) -> Result<(String, Vec<String>), InputError> {
    let is_shown =
        |sheet: &&Sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible;
    let first = sheets.iter().find(is_shown).ok_or_else(|| unreadable(()))?;
    let others = sheets.iter().filter(|sheet| sheet.name != first.name).take(50);
    Ok((first.name.clone(), others.map(|sheet| sheet.name.chars().take(64).collect()).collect()))
}

/// The library's own error may quote a cell, so it is left out.
fn unreadable<E>(_: E) -> InputError {
    Cause::Unsupported.because(
        "this is a damaged or encrypted workbook, or an archive of another kind; save it as CSV or as .xlsx \
         without a password, and send that",
    )
}

fn too_large() -> InputError {
    Cause::TooLarge.because("the workbook is too large to be opened; save it as CSV and send that")
}

struct SheetWriter {
    list: Spool,
    row: u32,
    /// Of the last cell written in this row.
    column: Option<u32>,
}

impl SheetWriter {
    fn write(&mut self, (row, column): (u32, u32), value: &Data, format: &str) -> Result<(), InputError> {
        let Some(text) = cell_text(value, format) else { return Ok(()) };
        if (row, Some(column)) <= (self.row, self.column) || row >= MAX_ROWS || column as usize >= MAX_COLUMNS
        {
            return Err(unreadable(()));
        }
        let from = self.column.filter(|_| row == self.row).unwrap_or(0);
        let gap = "\n".repeat((row - self.row) as usize) + &",".repeat((column - from) as usize);
        self.row = row;
        self.column = Some(column);
        self.list.append((gap + &text).as_bytes())?;
        self.list.check_size().map_err(|_| too_large())
    }
}

fn cell_text(value: &Data, format: &str) -> Option<String> {
    Some(match value {
        Data::Empty => return None,
        Data::Error(_) => "#".into(),
        Data::Int(number) => number.to_string(),
        Data::Float(number) => number_text(*number, format),
        Data::Bool(flag) => format!("\"{flag}\""),
        Data::DateTime(serial) => match serial.to_ymd_hms_milli() {
            // The sheet shows a time of day without a date.
            (.., hour, minute, second, _) if serial.as_f64() < 1.0 => {
                format!("\"{hour:02}:{minute:02}:{second:02}\"")
            }
            (year, month, day, 0, 0, 0, 0) => format!("\"{year:04}-{month:02}-{day:02}\""),
            (year, month, day, hour, minute, second, milli) => {
                format!("\"{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}\"")
            }
        },
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
            format!("\"{}\"", text.replace("\r\n", "\r").replace('\n', "\r").replace('"', "\"\""))
        }
    })
}

/// A workbook holds binary fractions, of which a spreadsheet shows 15 digits: `0.1 + 0.2` is `0.3`.
fn number_text(number: f64, format: &str) -> String {
    let shown: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    if shown.abs() >= 1e15 {
        // Its last digits are lost, which this spelling shows to a model's `intact`.
        format!("{shown:.14E}").replace('E', "E+")
    } else if let Some(code) = number_format::code(shown, format) {
        if code.bytes().all(|byte| byte.is_ascii_digit()) { code } else { format!("\"{code}\"") }
    } else {
        shown.to_string()
    }
}
