//! A body in any usual encoding, as UTF-8 whose lines end in `\n`.

use std::io::{self, BufReader, Read};

use duebridge_text::{DecodeError, decode_stream};
use quick_xml::events::Event;
use tempfile::SpooledTempFile;

use super::error::{Cause, InputError};
use super::spool::Spool;

/// Valid UTF-8 without a byte order mark or a carriage return.
pub struct Text(Spool);

impl Text {
    /// `charset` is what the request declares. An XML declaration is nearer to the bytes, and comes first.
    pub fn decode(mut body: Spool, charset: Option<&str>) -> Result<Self, InputError> {
        let head = body.head()?;
        refuse_binary(&head)?;
        let mut text = body.another();
        let mut after_return = false;
        let decoded = decode_stream(body.reader()?, xml_charset(&head).as_deref().or(charset), |piece| {
            let rest = piece.strip_prefix('\n').filter(|_| after_return).unwrap_or(&piece);
            after_return = piece.ends_with('\r');
            // Old DOS tools end a file with Ctrl-Z.
            text.append(rest.replace("\r\n", "\n").replace('\r', "\n").replace('\u{1a}', "").as_bytes())
        });
        match decoded {
            Ok(_) => Ok(Self(text)),
            Err(DecodeError::Io(error)) => Err(error.into()),
            Err(error @ DecodeError::UnknownCharset) => Err(Cause::Unsupported.because(error.to_string())),
            Err(error @ (DecodeError::Invalid { line, .. } | DecodeError::CutOff { line })) => {
                Err(Cause::Malformed.error(Some(line), error.to_string()))
            }
        }
    }

    pub(super) fn reader(&mut self) -> io::Result<BufReader<&mut SpooledTempFile>> {
        self.0.reader()
    }

    /// The first few characters that are not white space.
    pub(super) fn opening(&mut self) -> Result<Vec<u8>, InputError> {
        let visible = |byte: &io::Result<u8>| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace);
        let opening = self.reader()?.bytes().filter(visible).take(8).collect::<io::Result<Vec<u8>>>()?;
        if opening.is_empty() {
            return Err(Cause::Malformed.at(1, "the body is empty; check the export that made it"));
        }
        Ok(opening)
    }
}

fn refuse_binary(head: &[u8]) -> Result<(), InputError> {
    let holds = |part: &str| memchr::memmem::find(head, part.as_bytes()).is_some();
    let cause = match head {
        [b'P', b'K', 3, 4, ..] => "this is a workbook or a ZIP archive; save it as CSV and send that",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "this is a workbook; save it as CSV and send that",
        _ if holds("=\"urn:schemas-microsoft-com:office") => {
            "this is a workbook; save it as CSV and send that"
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
