//! Finds a list's dialect and its first header.

use duebridge_model::{RawField, RawType};

use super::dialect::{Dialect, ListHints, Piece, Quoting, SplitError, Style};
use super::header::{Header, filled, score, starts_with_digit};
use super::lines::{Lines, is_blank, is_rule, title_shape};
use crate::cells::{Ignored, field_names};
use crate::error::{Cause, InputError};
use crate::text::Text;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand, unless its line is stated.
const TITLE_LINES: u64 = 100;
const TITLE_BYTES: usize = 256 << 10;
/// A spreadsheet's heading may have line breaks in it.
const HEADER_LINES: usize = 20;

/// What the first lines of a list show.
pub(super) struct Top {
    pub dialect: Dialect,
    pub header: Header,
    /// The shapes of the titles, which a list of several pages repeats.
    pub titles: Vec<String>,
}

/// The first lines of a list.
struct Opening {
    text: String,
    /// Line `n` is `ends[n - 1]..ends[n]`.
    ends: Vec<usize>,
}

struct Candidate<'a> {
    line: usize,
    text: &'a str,
    cells: Vec<Piece<'a>>,
    dialect: Dialect,
    /// How many fields it names.
    score: usize,
}

pub(super) fn find(
    text: &mut Text,
    raw: &RawType,
    hints: ListHints,
    ignored: &mut Ignored,
) -> Result<Top, InputError> {
    let dialects = dialects(text, hints);
    let stated = hints.header_line.map(|line| line.get() as usize);
    let opening = Opening::read(text, TITLE_LINES + stated.unwrap_or(0) as u64)?;
    let at_stated = stated.and_then(|line| opening.best(line..=line, &dialects, &raw.fields));
    let is_stated = at_stated.is_some();
    let Some(mut best) = at_stated.or_else(|| opening.best(1..=opening.lines(), &dialects, &raw.fields))
    else {
        let what = match text.is_sheet() {
            true => "only a workbook's first sheet is read, and that has no header",
            false => "this is neither JSON nor CSV with a header",
        };
        let cause = format!("{what} for `{}`; name the columns {}", raw.name, field_names(&raw.fields));
        return Err(Cause::Unrecognized.at(1, cause));
    };
    let mut above: Vec<_> =
        (1..best.line).filter_map(|line| opening.row(line, best.dialect, &raw.fields)).collect();
    // Where exports were joined, a later header may name more fields than the first.
    if let Some(first) = above.iter().position(Candidate::is_header).filter(|_| !is_stated) {
        best = above.swap_remove(first);
        above.truncate(first);
    }
    let header = Header::new(best.line as u64, best.text, &best.cells, &raw.fields, ignored)?;
    if !best.text.ends_with('\n') && header.fields.contains(&None) {
        let cause = "the body is one line, so it is cut off or has lost its line ends; \
                     with curl, use `--data-binary @FILE` and not `-d`";
        return Err(Cause::Malformed.at(header.line, cause));
    }
    let in_earlier_export = dialects.iter().find_map(|&dialect| {
        let rows: Vec<_> =
            (1..best.line).filter_map(|line| opening.row(line, dialect, &raw.fields)).collect();
        row_of_earlier_header(&rows, &raw.fields, is_stated)
    });
    if let Some(line) = in_earlier_export.filter(|_| is_stated) {
        let cause = format!(
            "this is a row under a header of its own, but `header_line` makes it a title. Send joined exports one by \
             one, or remove the lines above line {}",
            header.line
        );
        return Err(Cause::Ambiguous.at(line as u64, cause));
    }
    let misplaced = above.iter().find(|row| header.could_have(&row.cells)).map(|row| row.line);
    if let Some(line) = misplaced.or(in_earlier_export).filter(|_| !is_stated) {
        let cause = format!(
            "this looks like a row, but stands above the header in line {0}. Send joined exports one by one; \
             if it is a title, use `?header_line={0}` or the pool's `header_line`",
            header.line
        );
        return Err(Cause::Ambiguous.at(line as u64, cause));
    }
    above.retain(|title| !header.could_have(&title.cells) && title.text.contains(char::is_alphabetic));
    let titles =
        above.iter().take(TITLE_LINES as usize).map(|title| title_shape(title.text).collect()).collect();
    let outline = header.text.trim_start();
    let is_ruled = best.dialect.separator == b'|' && outline.starts_with('|') && outline.ends_with('|');
    let style = if is_ruled && !outline.contains('"') { Style::Ruled } else { best.dialect.style };
    Ok(Top { dialect: Dialect { style, ..best.dialect }, header, titles })
}

/// Of those that fit equally well, the first is taken.
fn dialects(text: &Text, hints: ListHints) -> Vec<Dialect> {
    if text.is_sheet() {
        return vec![Dialect { separator: b',', style: Style::Sheet }];
    }
    let style = if hints.quoting == Some(Quoting::None) { Style::Unquoted } else { Style::Quoted };
    let separators = hints.separator.map(|stated| stated.0).into_iter().chain(SEPARATORS);
    separators.map(|separator| Dialect { separator, style }).collect()
}

/// The first of these lines that looks like a row of a header among them. Where the real header's line is stated,
/// a line that names only some field is taken for a title.
fn row_of_earlier_header(above: &[Candidate<'_>], known: &[RawField], is_stated: bool) -> Option<usize> {
    let mut earlier: Option<(Header, bool)> = None;
    for row in above {
        let fits = |(header, is_sure): &(Header, bool)| {
            header.could_have(&row.cells) || *is_sure && row.cells.len() == header.width
        };
        if earlier.as_ref().is_some_and(fits) {
            return Some(row.line);
        }
        let names_enough = !is_stated || row.is_header() || row.score == filled(&row.cells).count();
        if row.score > 0 && names_enough && !row.cells.iter().any(starts_with_digit) {
            let header = Header::new(0, row.text, &row.cells, known, &mut Ignored::default());
            earlier = header.ok().map(|header| (header, row.is_header()));
        }
    }
    None
}

impl Candidate<'_> {
    /// A report's selection, such as `Customer;1000;Country;DE`, names fields too.
    fn is_header(&self) -> bool {
        self.score >= 2 && self.score * 2 > filled(&self.cells).count()
    }
}

impl Opening {
    fn read(text: &mut Text, most: u64) -> Result<Self, InputError> {
        let mut lines = Lines::of(text)?;
        let mut ends = vec![0];
        while lines.number < most && lines.row.len() < TITLE_BYTES && lines.extend_row(lines.number + 1)? {
            ends.push(lines.row.len());
        }
        Ok(Self { text: lines.row, ends })
    }

    fn lines(&self) -> usize {
        self.ends.len() - 1
    }

    /// The row that starts in a line, unless it is blank, a rule or cannot be split.
    fn row(&self, line: usize, dialect: Dialect, known: &[RawField]) -> Option<Candidate<'_>> {
        for last in (line..=self.lines()).take(HEADER_LINES) {
            let text = &self.text[self.ends[line - 1]..self.ends[last]];
            match dialect.split(text) {
                Err(SplitError::OpenQuote) => {}
                Ok(cells) if !is_blank(text, dialect.separator) && !is_rule(text) => {
                    return Some(Candidate { line, text, dialect, score: score(&cells, known), cells });
                }
                _ => break,
            }
        }
        None
    }

    /// The row, among those in `lines`, that names the most fields.
    fn best(
        &self,
        lines: impl Iterator<Item = usize>,
        dialects: &[Dialect],
        known: &[RawField],
    ) -> Option<Candidate<'_>> {
        let mut best = None;
        let mut most = 0;
        for line in lines {
            for row in dialects.iter().filter_map(|&dialect| self.row(line, dialect, known)) {
                if row.score > most {
                    most = row.score;
                    best = Some(row);
                }
            }
            if most > known.len() / 2 {
                break;
            }
        }
        best
    }
}
