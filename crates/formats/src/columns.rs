//! From the cells of any input to typed values. How a column writes numbers and dates is settled over the
//! whole file, and never guessed.

use duebridge_model::{RawField, RawKind, Record, Type, Value};
use jiff::tz::TimeZone;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::cells::{Cell, trim};
use super::dates::{self, DateOrder, Moment};
use super::error::{Cause, InputError};
use super::numbers::{self, DecimalMark};

/// What the sender says about a file. The model's own settings come first.
#[derive(Debug, Clone)]
pub struct Conventions {
    pub zone: TimeZone,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

/// Who wrote the cells, which decides what a missing one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Person,
    /// It leaves the blank fields of a segment out.
    Sap,
    /// It was given values that had been read already.
    Handler,
}

/// The fields of a raw type or a segment. Cells come in the same order.
pub(super) struct Columns<'a> {
    columns: Vec<Column<'a>>,
    width: usize,
    zone: TimeZone,
}

struct Column<'a> {
    field: &'a RawField,
    nested: Option<Columns<'a>>,
    missing_clears: bool,
    format: Option<&'a str>,
    /// Which of the two readings was asked for: point or comma, day first or month first.
    told: Option<usize>,
    /// Whether some cell allows only that reading.
    proven: [bool; 2],
    /// The first line that allows both, with different results.
    doubt: Option<u64>,
}

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

impl<'a> Columns<'a> {
    pub(super) fn new(fields: &'a [RawField], conventions: &Conventions, writer: Writer) -> Self {
        let column = |field: &'a RawField| {
            let mark =
                field.decimal_mark.filter(|_| writer == Writer::Person).map(|mark| usize::from(mark == ','));
            let (nested, told) = match &field.kind {
                RawKind::Nested { fields, .. } => (Some(Self::new(fields, conventions, writer)), None),
                RawKind::Scalar(Type::Decimal | Type::Integer) => {
                    (None, mark.or(conventions.decimal_mark.map(|mark| mark as usize)))
                }
                RawKind::Scalar(_) => (None, conventions.date_order.map(|order| order as usize)),
            };
            Column {
                field,
                missing_clears: match writer {
                    Writer::Person => field.missing_clears == Some(true),
                    Writer::Sap => field.missing_clears.unwrap_or(nested.is_none()),
                    Writer::Handler => false,
                },
                nested,
                format: field.format.as_deref(),
                told,
                proven: [false; 2],
                doubt: None,
            }
        };
        let width = fields.iter().map(|field| field.slot + 1).max().unwrap_or(0);
        Self { columns: fields.iter().map(column).collect(), width, zone: conventions.zone.clone() }
    }

    /// Notes what one row shows of its columns' conventions.
    pub(super) fn survey(&mut self, cells: &[Cell<'_>], line: u64) {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            match (cell, &mut column.nested) {
                (Cell::Rows(rows), Some(nested)) => rows.iter().for_each(|row| nested.survey(row, line)),
                (Cell::Text(text), None) if column.told.is_none() => column.survey(trim(text), line),
                _ => {}
            }
        }
    }

    /// Refuses the file if the survey has left a value with two readings.
    pub(super) fn settle(&self) -> Result<(), InputError> {
        for column in &self.columns {
            column.nested.as_ref().map_or(Ok(()), Self::settle)?;
            let Some(line) = column.doubt.filter(|_| column.proven[0] == column.proven[1]) else { continue };
            let (doubt, parameter, setting) = match column.field.kind {
                RawKind::Scalar(Type::Decimal | Type::Integer) => (
                    "its one point or comma may mark decimals or thousands",
                    "`?decimal_mark=point` or `?decimal_mark=comma`",
                    "decimal_mark",
                ),
                _ => (
                    "its day or its month may come first",
                    "`?date_order=day_first` or `?date_order=month_first`",
                    "format",
                ),
            };
            let others =
                if column.proven[0] { "other rows have it both ways" } else { "no other row settles it" };
            let name = &column.field.from;
            let cause = format!(
                "the value in the column `{name}` is ambiguous: {doubt}, and {others}. Send the file again with \
                 {parameter}, or give the field a `{setting}` in the model"
            );
            return Err(Cause::Ambiguous.at(line, cause).in_column(name));
        }
        Ok(())
    }

    pub(super) fn record(&self, cells: &[Cell<'_>]) -> Record {
        let mut record: Record = std::iter::repeat_n(Value::Absent, self.width).collect();
        let values = Record::make_mut(&mut record);
        for (column, cell) in self.columns.iter().zip(cells) {
            values[column.field.slot] = column
                .value(cell, &self.zone)
                .unwrap_or_else(|error| Value::bad(&format!("`{}` {error}", column.field.from)));
        }
        record
    }
}

impl Column<'_> {
    fn survey(&mut self, text: &str, line: u64) {
        fn compare<T: PartialEq>([a, b]: [Option<T>; 2]) -> ([bool; 2], bool) {
            let both = a.is_some() && b.is_some();
            ([a.is_some() && !both, b.is_some() && !both], both && a != b)
        }
        let (proven, doubtful) = match self.field.kind {
            RawKind::Scalar(Type::Decimal | Type::Integer) => {
                compare(MARKS.map(|mark| numbers::read(text, mark)))
            }
            RawKind::Scalar(Type::Date | Type::Timestamp) if self.format.is_none() => match text.as_bytes() {
                [_, b'/' | b'-' | b' ', ..] | [_, _, b'/' | b'-' | b' ', ..] => {
                    compare(ORDERS.map(|order| dates::read(text, order)))
                }
                _ => return,
            },
            _ => return,
        };
        self.proven = [self.proven[0] | proven[0], self.proven[1] | proven[1]];
        self.doubt = self.doubt.or(doubtful.then_some(line));
    }

    /// The reading that was asked for, else the one that the column has proven, else the only one that fits.
    fn either<T>(&self, read: impl Fn(usize) -> Option<T>) -> Option<T> {
        let likely = usize::from(self.proven == [false, true]);
        self.told.map_or_else(|| read(likely).or_else(|| read(1 - likely)), &read)
    }

    fn moment(&self, text: &str) -> Option<Moment> {
        let Some(format) = self.format else { return self.either(|order| dates::read(text, ORDERS[order])) };
        // A model's format is for its files; IDocs and JSON still put the year first.
        let year_first = text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
        let usual = || dates::read(text, DateOrder::DayFirst).filter(|_| year_first);
        dates::read_as(text, format).or_else(usual)
    }

    fn value(&self, cell: &Cell<'_>, zone: &TimeZone) -> Result<Value, &'static str> {
        let (text, kind) = match (cell, &self.field.kind, &self.nested) {
            (Cell::Missing, ..) if self.missing_clears => return Ok(Value::Null),
            (Cell::Missing | Cell::Keep, ..) => return Ok(Value::Absent),
            (Cell::Clear, ..) => return Ok(Value::Null),
            (Cell::Unreadable(error), ..) => return Err(error),
            (Cell::Rows(rows), _, Some(nested)) => {
                return Ok(Value::List(rows.iter().map(|row| Value::Record(nested.record(row))).collect()));
            }
            (Cell::Text(text), RawKind::Scalar(kind), _) => (trim(text), kind),
            (Cell::Number(text), RawKind::Scalar(kind), _) => (*text, kind),
            _ => return Err("must be a list of objects"),
        };
        let number = || match cell {
            Cell::Number(_) => numbers::read(text, DecimalMark::Point),
            _ => self.either(|mark| numbers::read(text, MARKS[mark])),
        };
        match kind {
            Type::Decimal => number().map(Value::Decimal).ok_or("is not a number of at most 28 digits"),
            Type::Integer => number()
                .filter(|number| number.is_integer())
                .and_then(|number| number.try_into().ok().map(Value::Integer))
                .ok_or("is not a whole number"),
            Type::Date | Type::Timestamp if dates::is_no_date(text) => Ok(Value::Null),
            Type::Date => self
                .moment(text)
                .and_then(|moment| moment.date(zone).map(Value::Date))
                .ok_or("is not a date such as 2026-03-31, 31.03.2026 or 20260331"),
            Type::Timestamp => self
                .moment(text)
                .and_then(|moment| moment.timestamp(zone).map(Value::Timestamp))
                .ok_or("is not a time such as 2026-03-31T14:30:00Z"),
            Type::Boolean => boolean(text).map(Value::Boolean).ok_or("is not one of true, false, 1, 0 and X"),
            _ => Ok(plain_text(text)),
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let yes = among(&["true", "1", "x", "yes", "y", "ja", "wahr"]);
    (yes || among(&["false", "0", "-", "no", "n", "nein", "falsch"])).then_some(yes)
}

/// Text that looks the same is the same, whether it comes from a Mac or was pasted from a web page.
fn plain_text(text: &str) -> Value {
    // Nothing below U+0300, whose first byte this is, combines with its neighbour.
    if text.bytes().all(|byte| byte < 0xcc && byte != 0xc2) || is_nfc(text) && !text.contains('\u{a0}') {
        return Value::text(text);
    }
    Value::Text(text.nfc().map(|c| if c == '\u{a0}' { ' ' } else { c }).collect())
}
