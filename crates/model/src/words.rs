//! Tests and copies texts, eight bytes at a time.
//!
//! Nearly all texts here are short, so a library's call or vectorised loop costs more to start than these to run.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH: u64 = ONES << 7;

/// Whether `hits` is not zero for some word. The words overlap, and hold nothing but the text's bytes.
#[inline(always)]
fn any_word(bytes: &[u8], hits: impl Fn(u64) -> u64) -> bool {
    if let Some(last) = bytes.last_chunk() {
        return hits(u64::from_le_bytes(*last)) != 0
            || bytes[..bytes.len() - 1]
                .as_chunks()
                .0
                .iter()
                .any(|word| hits(u64::from_le_bytes(*word)) != 0);
    }
    !bytes.is_empty() && hits(short_word(bytes)) != 0
}

/// Each of one to seven bytes, once or more.
#[inline(always)]
fn short_word(bytes: &[u8]) -> u64 {
    let (low, high) = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => (*first, *last),
        _ => {
            let half = [bytes[0], bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1]];
            (half, half)
        }
    };
    u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << 32
}

/// Not zero if some byte is below `limit`, which is at most 128.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[inline(always)]
pub(crate) fn has_control(text: &str) -> bool {
    any_word(text.as_bytes(), |word| below(word, b' '))
}

/// True for an empty text too.
#[inline(always)]
pub(crate) fn all_digits(text: &str) -> bool {
    !any_word(text.as_bytes(), |word| {
        let values = word ^ (ONES * u64::from(b'0'));
        (values | values.wrapping_add(ONES * (128 - 10))) & HIGH
    })
}

/// Digits without their leading zeros, but with their last digit.
#[inline(always)]
pub(crate) fn without_zeros(digits: &str) -> &str {
    let zeros = match digits
        .as_bytes()
        .first_chunk()
        .map(|word| u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0')))
    {
        Some(others @ 1..) => others.trailing_zeros() as usize / 8,
        _ => digits.bytes().position(|digit| digit != b'0').unwrap_or(digits.len().saturating_sub(1)),
    };
    &digits[zeros..]
}

/// Copies a text to the start of `room`, and says whether it has 1 to 24 bytes that JSON needs no escape for.
#[inline(always)]
pub(crate) fn copy_plain(text: &[u8], room: &mut [u8; 24]) -> bool {
    let hits = |word| below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
    let length = text.len();
    let mut word = |at: usize| {
        room[at..at + 8].copy_from_slice(&text[at..at + 8]);
        hits(text[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word)))
    };
    match length {
        8..=16 => word(0) | word(length - 8) == 0,
        17..=24 => word(0) | word(8) | word(length - 8) == 0,
        4..8 => {
            [0, length - 4].into_iter().for_each(|at| room[at..at + 4].copy_from_slice(&text[at..at + 4]));
            hits(short_word(text)) == 0
        }
        1..4 => {
            [0, length / 2, length - 1].into_iter().for_each(|at| room[at] = text[at]);
            hits(short_word(text)) == 0
        }
        _ => false,
    }
}

/// `a == b`.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1..8 => short_word(a) == short_word(b),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_test_agrees_with_a_plain_loop_for_every_character_in_every_place() {
        let characters = (0..0x180).filter_map(char::from_u32).chain(['\u{7ff}', '\u{fffd}', '\u{10ffff}']);
        for (character, filler) in
            characters.flat_map(|character| ["0", "9", "x"].map(|filler| (character, filler)))
        {
            for (before, after) in
                (0..26).flat_map(|before| (0..26 - before).map(move |after| (before, after)))
            {
                let text = format!("{}{character}{}", filler.repeat(before), filler.repeat(after));
                assert_eq!(has_control(&text), character < ' ', "{text:?}");
                let (mut room, plain) = ([0; 24], character >= ' ' && !"\"\\".contains(character));
                assert_eq!(copy_plain(text.as_bytes(), &mut room), plain && text.len() <= 24, "{text:?}");
                assert!(text.len() > 24 || room.starts_with(text.as_bytes()), "{text:?}");
                assert_eq!(all_digits(&text), text.chars().all(|c| c.is_ascii_digit()), "{text:?}");
                if all_digits(&text) {
                    assert_eq!(without_zeros(&text), text.parse::<u128>().unwrap().to_string());
                }
                let plain = filler.repeat(text.len());
                assert_eq!(same(text.as_bytes(), plain.as_bytes()), text == plain, "{text:?}");
            }
        }
        assert!(
            !has_control("")
                && without_zeros("").is_empty()
                && all_digits("")
                && same(b"", b"")
                && !same(b"0", b"00")
        );
    }
}
