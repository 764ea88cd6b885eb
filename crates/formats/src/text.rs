//! A body in any usual encoding, as UTF-8 whose lines end in `\n`.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use duebridge_text::{DecodeError, decode_stream, usual_or_utf_8};
use quick_xml::events::Event;
use tempfile::SpooledTempFile;

use super::error::{Cause, InputError, MAX_ITEM_BYTES};
use super::spool::Spool;
use super::turn::{Turn, wait_for_turn};
use super::workbook;

/// A body with a longer raw item is read in its [`Turn`].
const LARGE_ITEM_BYTES: usize = 32 << 10;

/// Valid UTF-8 without a byte order mark.
pub struct Text {
    spool: Spool,
    /// What the body was read as. A workbook has none.
    pub encoding: Option<&'static str>,
    /// A workbook's sheets other than the one that was read.
    pub ignored_sheets: Vec<String>,
}

impl Text {
    /// Like [`Text::decode`], but a workbook gives its first sheet. `list_charset` is for a list that declares
    /// none; JSON is UTF-8 whatever the same sender's lists are.
    pub fn of_file(
        body: &mut Spool,
        charset: Option<&str>,
        list_charset: Option<&str>,
    ) -> Result<Self, InputError> {
        let head = body.head()?;
        if !workbook::is_workbook(&head) {
            let charset = match (charset, list_charset) {
                (None, Some(usual)) if !starts_as_json(&head) => Some(usual_or_utf_8(body.reader()?, usual)?),
                _ => charset,
            };
            return Self::decode(body, charset);
        }
        let _turn = wait_for_turn();
        let (spool, ignored_sheets) = workbook::first_sheet(body)?;
        Ok(Self { spool, encoding: None, ignored_sheets })
    }

    /// `charset` is what the request declares. An XML declaration is nearer to the bytes, and comes first.
    pub fn decode(body: &mut Spool, charset: Option<&str>) -> Result<Self, InputError> {
        let head = body.head()?;
        refuse_other_formats(&head)?;
        let mut text = body.another();
        let mut after_return = false;
        let decoded = decode_stream(body.reader()?, xml_charset(&head).as_deref().or(charset), |piece| {
            let rest = piece.strip_prefix('\n').filter(|_| after_return).unwrap_or(&piece);
            after_return = piece.ends_with('\r');
            // Old DOS tools end a file with Ctrl-Z.
            text.append(rest.replace("\r\n", "\n").replace('\r', "\n").replace('\u{1a}', "").as_bytes())
        });
        match decoded {
            Ok(encoding) => {
                refuse_other_formats(&text.head()?)?;
                Ok(Self { spool: text, encoding: Some(encoding), ignored_sheets: Vec::new() })
            }
            Err(DecodeError::Io(error)) => Err(error.into()),
            Err(error @ DecodeError::UnknownCharset) => Err(Cause::Unsupported.because(error.to_string())),
            Err(error @ DecodeError::Contradicted { .. }) => Err(Cause::Malformed.at(1, error)),
            Err(error @ (DecodeError::Invalid { line, .. } | DecodeError::CutOff { line })) => {
                Err(Cause::Malformed.error(Some(line), error.to_string()))
            }
        }
    }

    /// From the [blocks](Text::blocks) of another.
    pub fn restored(spool: Spool, is_sheet: bool) -> Self {
        Self { spool, encoding: (!is_sheet).then_some("UTF-8"), ignored_sheets: Vec::new() }
    }

    pub fn is_sheet(&self) -> bool {
        self.encoding.is_none()
    }

    /// Gives all of it in blocks of at most `size` bytes.
    pub fn blocks(&mut self, size: u64) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        let mut reader = self.spool.reader()?;
        Ok(std::iter::from_fn(move || {
            let mut block = Vec::new();
            let length = (&mut reader).take(size).read_to_end(&mut block);
            length.map(|length| (length > 0).then_some(block)).transpose()
        }))
    }

    pub fn any_line(&mut self, is_wanted: impl Fn(&str) -> bool) -> io::Result<bool> {
        let mut reader = self.spool.reader()?;
        let mut line = Vec::new();
        // JSON may be one line of any length.
        while (&mut reader).take(MAX_ITEM_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
            if is_wanted(&String::from_utf8_lossy(&line)) {
                return Ok(true);
            }
            line.clear();
        }
        Ok(false)
    }

    /// The same text without the raw items at these [spans](crate::Parsed::span). All other
    /// raw items keep their lines.
    pub fn without(&mut self, spans: &[Range<u64>]) -> Result<Self, InputError> {
        let opening = self.opening()?;
        let gap = match opening[0] {
            b'<' => "<IDOC/>",
            _ if starts_as_json(&opening) => "{}",
            _ => "",
        };
        let is_sheet = self.is_sheet();
        let mut rest = self.spool.another();
        let mut reader = self.spool.reader()?;
        let mut position = 0;
        let mut spans = spans.to_vec();
        spans.sort_by_key(|span| span.start);
        for span in spans {
            let span = span.start.max(position)..span.end.max(position);
            io::copy(&mut (&mut reader).take(span.start - position), &mut rest)?;
            let mut removed = Vec::new();
            (&mut reader).take(span.end - span.start).read_to_end(&mut removed)?;
            removed.retain(|&byte| byte == b'\n');
            rest.append(&[gap.as_bytes(), &removed].concat())?;
            position = span.end;
        }
        io::copy(&mut reader, &mut rest)?;
        Ok(Self::restored(rest, is_sheet))
    }

    pub(super) fn reader(&mut self) -> io::Result<TextReader<'_>> {
        Ok(TextReader { inner: self.spool.reader()?, item_start: 0, item_bytes: 0, turn: None })
    }

    /// The first few characters that are not white space.
    pub(super) fn opening(&mut self) -> Result<Vec<u8>, InputError> {
        let visible = |byte: &io::Result<u8>| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace);
        let opening =
            self.spool.reader()?.bytes().filter(visible).take(8).collect::<io::Result<Vec<u8>>>()?;
        if opening.is_empty() {
            return Err(Cause::Malformed.at(1, "the body is empty; check the export that made it"));
        }
        Ok(opening)
    }
}

pub(super) struct TextReader<'a> {
    inner: BufReader<&'a mut SpooledTempFile>,
    item_start: u64,
    item_bytes: usize,
    /// It is kept to the end, as the buffers that have grown are.
    turn: Option<Turn>,
}

impl TextReader<'_> {
    /// Says that what is read from here on belongs to the next raw item.
    pub(super) fn start_item(&mut self) {
        self.item_start += std::mem::take(&mut self.item_bytes) as u64;
    }

    pub(super) fn item_start(&self) -> u64 {
        self.item_start
    }

    pub(super) fn buffer(&self) -> &[u8] {
        self.inner.buffer()
    }
}

impl Read for TextReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.inner.read(out)
    }
}

impl BufRead for TextReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.inner.consume(length);
        self.item_bytes += length;
        if self.item_bytes > LARGE_ITEM_BYTES {
            self.turn.get_or_insert_with(wait_for_turn);
        }
    }
}

/// A title or a header may stand in brackets too, but starts with a letter.
pub(super) fn starts_as_json(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', b'A'..=b'Z' | b'a'..=b'z', ..] => false,
        [b'[' | b'{', ..] | [b'/', b'/' | b'*', ..] => true,
        _ => false,
    }
}

fn refuse_other_formats(head: &[u8]) -> Result<(), InputError> {
    let holds = |part: &str| memchr::memmem::find(head, part.as_bytes()).is_some();
    let start = head.trim_ascii_start();
    let cause = match head {
        _ if workbook::is_workbook(head) => {
            "this is a workbook or a ZIP archive; send a workbook to the feed's `items` route"
        }
        _ if start.starts_with(b"MIME-Version:")
            || start.starts_with(b"<") && holds("urn:schemas-microsoft-com:office") =>
        {
            "this is a web page or XML that Excel opens (MHTML), not a workbook. In SAP GUI, export the list as \
             \"Office Open XML (XLSX)\" or \"Text with Tabs\"; or open the file and save it as CSV or .xlsx"
        }
        _ if start.starts_with(b"EDI_DC") => {
            "this is a flat-file IDoc. In transaction WE21, send through a port of the kind \"XML HTTP\" with \
             the content type \"Text/XML\", or \"XML File\" in place of \"File\""
        }
        _ if start.starts_with(b"{\\rtf") => {
            "this is rich text; save the list as \"Text with Tabs\" or as CSV"
        }
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "the body is compressed; send it plain, or in gzip once"
        }
        [b'%', b'P', b'D', b'F', ..] => "this is a PDF; send CSV, JSON or IDoc XML",
        [b'-', b'-', ..] if holds("Content-Disposition: form-data") => {
            "this is a form upload; send the file itself as the body, as `curl --data-binary @FILE` does"
        }
        _ => return Ok(()),
    };
    Err(Cause::Unsupported.because(cause))
}

/// The charset that an XML declaration names. A declaration that can be read as ASCII is wrong about UTF-16,
/// which programs write there when they build the document as a string.
fn xml_charset(head: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(head.trim_ascii_start()).read_event()
    else {
        return None;
    };
    Some(declaration.encoding()?.ok()?.to_lowercase()).filter(|name| !name.starts_with("utf-16"))
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
