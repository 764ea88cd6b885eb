//! A body in any usual encoding, as UTF-8 whose lines end in `\n`.

use std::io::{self, BufReader, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use tempfile::SpooledTempFile;

use super::spool::{BLOCK, Spool};
use super::{Fault, InputError, count_lines};

/// Valid UTF-8 without a byte order mark or a carriage return.
pub struct Text(Spool);

impl Text {
    /// `charset` is what the request says. Senders often get it wrong, so it counts only if the body is not
    /// UTF-8.
    pub fn decode(mut body: Spool, charset: Option<&str>) -> Result<Self, InputError> {
        let head = body.head()?;
        refuse_binary(&head)?;
        if let Some(encoding) =
            Encoding::for_bom(&head).map(|(encoding, _)| encoding).or_else(|| utf16(&head))
        {
            return transcode(body, encoding);
        }
        let census = Census::of(&mut body)?;
        let encoding = match declared(&head).or_else(|| Encoding::for_label(charset?.as_bytes())) {
            _ if census.invalid == 0 && !census.needs_rewriting => return Ok(Self(body)),
            _ if census.invalid == 0 => UTF_8,
            Some(named) if named != UTF_8 && named.is_ascii_compatible() => named,
            // Read as Windows-1252, the parts in UTF-8 would turn into `MÃ¼ller`.
            _ if census.latin > 0 || census.other > census.invalid => UTF_8,
            _ => WINDOWS_1252,
        };
        transcode(body, encoding)
    }

    pub(super) fn reader(&mut self) -> io::Result<BufReader<&mut SpooledTempFile>> {
        self.0.reader()
    }

    /// The first few characters that are not white space.
    pub(super) fn opening(&mut self) -> Result<Vec<u8>, InputError> {
        let visible = |byte: &io::Result<u8>| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace);
        let opening = self.reader()?.bytes().filter(visible).take(8).collect::<io::Result<Vec<u8>>>()?;
        if opening.is_empty() {
            return Err(Fault::Malformed.at(1, "the body is empty; check the export that made it"));
        }
        Ok(opening)
    }
}

fn refuse_binary(head: &[u8]) -> Result<(), InputError> {
    let holds = |part: &str| memchr::memmem::find(head, part.as_bytes()).is_some();
    let markup = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).starts_with(b"<");
    let cause = match head {
        [b'P', b'K', 3, 4, ..] => "this is a workbook or a ZIP archive; save it as CSV and send that",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "this is a workbook; save it as CSV and send that",
        _ if markup && holds("urn:schemas-microsoft-com:office") => {
            "this is a workbook; save it as CSV and send that"
        }
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "the body is compressed; send it plain, or in gzip once"
        }
        [b'%', b'P', b'D', b'F', ..] => "this is a PDF; send CSV, JSON or IDoc XML",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "this is UTF-32; save it as UTF-8",
        [b'-', b'-', ..] if holds("Content-Disposition: form-data") => {
            "this is a form upload; send the file itself as the body, as `curl --data-binary @FILE` does"
        }
        _ => return Ok(()),
    };
    Err(Fault::Unsupported.because(cause))
}

/// UTF-16 without a mark shows in the zero halves of its first characters.
fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        _ => None,
    }
}

/// The encoding that an XML declaration names.
fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let declaration = head.trim_ascii_start().strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let from_name = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    Encoding::for_label(from_name.split(|byte| b"\"'".contains(byte)).nth(1)?)
}

/// What speaks for and against UTF-8.
#[derive(Default)]
struct Census {
    invalid: u64,
    /// Characters from U+0080 to U+00FF, whose bytes no text in Windows-1252 has by chance.
    latin: u64,
    other: u64,
    needs_rewriting: bool,
}

impl Census {
    fn of(body: &mut Spool) -> Result<Self, InputError> {
        let (mut census, mut decoder) = (Self::default(), UTF_8.new_decoder_without_bom_handling());
        let mut valid = vec![0; BLOCK + 16];
        body.blocks(|mut block| {
            census.needs_rewriting |= memchr::memchr2(b'\r', END_OF_FILE, block).is_some();
            let last = block.is_empty();
            loop {
                let (result, read, written) =
                    decoder.decode_to_utf8_without_replacement(block, &mut valid, last);
                let leads = valid[..written].iter().filter(|&&byte| byte >= 0xc2).count() as u64;
                let latin = memchr::memchr2_iter(0xc2, 0xc3, &valid[..written]).count() as u64;
                census.latin += latin;
                census.other += leads - latin;
                block = &block[read..];
                match result {
                    DecoderResult::InputEmpty => return Ok(()),
                    DecoderResult::Malformed(..) => census.invalid += 1,
                    DecoderResult::OutputFull => {}
                }
                if last {
                    return Ok(());
                }
            }
        })?;
        Ok(census)
    }
}

/// Old DOS tools end a file with it.
const END_OF_FILE: u8 = 0x1a;

fn transcode(mut body: Spool, encoding: &'static Encoding) -> Result<Text, InputError> {
    let (mut text, mut decoder) = (body.another(), encoding.new_decoder_with_bom_removal());
    let (mut decoded, mut clean) = (vec![0; 3 * BLOCK + 16], Vec::new());
    let (mut line, mut after_return) = (1, false);
    body.blocks(|block| {
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(block, &mut decoded, block.is_empty());
        clean.clear();
        for &byte in &decoded[..written] {
            match byte {
                b'\r' => clean.push(b'\n'),
                b'\n' if after_return => {}
                END_OF_FILE => {}
                _ => clean.push(byte),
            }
            after_return = byte == b'\r';
        }
        line += count_lines(&clean);
        if result != DecoderResult::InputEmpty {
            let name = encoding.name();
            let cause = format!("this is not {name} like the rest: the file is cut off or mixes encodings");
            return Err(Fault::Malformed.at(line, format!("{cause}; save it again as UTF-8")));
        }
        Ok(text.append(&clean)?)
    })?;
    Ok(Text(text))
}
