//! The one place where bytes become text.
//!
//! A byte order mark decides, then a declared charset. Bytes with neither are left to `chardetng`. No byte is
//! ever replaced: what does not fit the encoding is an error.

mod code;

pub use code::is_plain_code;
use std::io::{self, BufRead, Cursor, Seek};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding};

/// To declare for bytes whose format or protocol prescribes it.
pub const UTF_8: Option<&str> = Some("utf-8");

/// The detector is slow, so it sees only this much from the first byte outside ASCII on.
const SAMPLE_BYTES: usize = 128 << 10;

/// Why bytes are no text. It quotes none of them.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the declared charset is unknown; declare one such as `utf-8` or `windows-1252`")]
    UnknownCharset,
    #[error(
        "line {line} is not {encoding}; save the text as UTF-8, or declare its charset, perhaps `{likely}`"
    )]
    Invalid { line: u64, encoding: &'static str, likely: &'static str },
    #[error("line {line} ends inside a character; the text is cut off, or must be saved as UTF-8")]
    CutOff { line: u64 },
    #[error("the text is UTF-8, but is declared as {declared}; declare `utf-8`, or no charset")]
    Contradicted { declared: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        Self::other(error)
    }
}

/// The text of a file, which declares no charset.
pub fn read_file(path: &Path) -> io::Result<String> {
    Ok(decode(&std::fs::read(path)?, None)?)
}

/// The text, without a byte order mark.
pub fn decode(bytes: &[u8], declared: Option<&str>) -> Result<String, DecodeError> {
    let mut text = String::new();
    decode_stream(Cursor::new(bytes), declared, |piece| {
        if text.is_empty() {
            text = piece
        } else {
            text += &piece
        }
        Ok(())
    })?;
    Ok(text)
}

/// Gives `each` the text piece by piece, and returns the name of its encoding.
pub fn decode_stream(
    mut source: impl BufRead + Seek,
    declared: Option<&str>,
    mut each: impl FnMut(String) -> io::Result<()>,
) -> Result<&'static str, DecodeError> {
    let encoding = match (Encoding::for_bom(source.fill_buf()?), declared.map(str::as_bytes)) {
        (Some((marked, _)), _) => marked,
        // The library would take anything that is declared as ASCII for Windows-1252.
        (None, Some(label)) if label.to_ascii_lowercase().ends_with(b"ascii") => encoding_rs::UTF_8,
        (None, Some(label)) => {
            let declared = Encoding::for_label_no_replacement(label).ok_or(DecodeError::UnknownCharset)?;
            if declared.is_single_byte() && shows_utf_8(&mut source)? {
                return Err(DecodeError::Contradicted { declared: declared.name() });
            }
            declared
        }
        (None, None) => guess(&mut source)?,
    };
    source.rewind()?;
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let mut line = 1;
    let mut is_first = true;
    loop {
        let block = source.fill_buf()?;
        let is_last = block.is_empty();
        let room = decoder.max_utf8_buffer_length_without_replacement(block.len());
        let mut piece = String::with_capacity(room.unwrap_or_default());
        let (result, read) = decoder.decode_to_string_without_replacement(block, &mut piece, is_last);
        // No text starts with a zero, so UTF-16 that is read as anything else must not pass for text.
        if std::mem::take(&mut is_first) && piece.chars().take(2).any(|c| c == '\0') {
            let likely = if piece.starts_with('\0') { "UTF-16BE" } else { "UTF-16LE" };
            return Err(DecodeError::Invalid { line, encoding: encoding.name(), likely });
        }
        line += memchr::memchr_iter(b'\n', piece.as_bytes()).count() as u64;
        match result {
            DecoderResult::InputEmpty if is_last => return Ok(encoding.name()),
            DecoderResult::InputEmpty => each(piece)?,
            _ if is_last => return Err(DecodeError::CutOff { line }),
            _ => {
                let likely = guess(Cursor::new(block))?.name();
                return Err(DecodeError::Invalid { line, encoding: encoding.name(), likely });
            }
        }
        source.consume(read);
    }
}

/// The charset to declare for bytes from a sender who usually writes `usual`, but whose bytes may show otherwise.
pub fn usual_or_utf_8(source: impl BufRead, usual: &str) -> io::Result<&str> {
    Ok(if shows_utf_8(source)? { "utf-8" } else { usual })
}

/// Whether the bytes are UTF-8, and not by chance. The `ÓŁ` of Windows-1250 is valid UTF-8 too, but such pairs
/// give a lone letter of another script.
fn shows_utf_8(mut source: impl BufRead) -> io::Result<bool> {
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let (mut is_shown, mut before) = (false, ' ');
    loop {
        let block = source.fill_buf()?;
        if block.is_empty() {
            return Ok(is_shown);
        }
        let room = decoder.max_utf8_buffer_length_without_replacement(block.len());
        let mut piece = String::with_capacity(room.unwrap_or_default());
        let (result, read) = decoder.decode_to_string_without_replacement(block, &mut piece, false);
        if result != DecoderResult::InputEmpty {
            return Ok(false);
        }
        is_shown = is_shown
            || piece.chars().any(|c| {
                let is_in_word = !std::mem::replace(&mut before, c).is_ascii();
                matches!(c, '\u{80}'..='\u{24f}' | '\u{300}'..='\u{308}' | '\u{800}'..)
                    || is_in_word && !c.is_ascii()
            });
        source.consume(read);
    }
}

fn guess(mut source: impl BufRead) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut sampled = 0;
    while sampled < SAMPLE_BYTES && !source.fill_buf()?.is_empty() {
        let block = source.fill_buf()?;
        let length = block.len().min(4096);
        sampled += if detector.feed(&block[..length], false) { length } else { 0 };
        source.consume(length);
    }
    Ok(detector.guess(None, Utf8Detection::Allow))
}
