//! Which of another system's error codes may leave the customer's side.
//!
//! A code goes into manifests, and systems have put a debtor's name and an IBAN there. No rule of form tells
//! `MUSTERMANN` from `DUPLICATE`, so a code must be made of known words and a short number.

use std::collections::HashSet;
use std::sync::LazyLock;

static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("code_words.txt").split_whitespace().collect());

/// Fewer than a German postal code has.
const MAX_DIGITS: usize = 4;

/// For example `unknown_debtor`, `InvalidIban`, `E1042` or `http_400`.
pub fn is_plain_code(code: &str) -> bool {
    let fits = (1..=64).contains(&code.len())
        && code.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/-".contains(c));
    let digits = code.bytes().filter(u8::is_ascii_digit).count();
    let parts = code.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && (b.is_ascii_lowercase() || a.is_ascii_uppercase() && b.is_ascii_uppercase())
    });
    let words = parts
        .filter(|part| part[0].is_ascii_alphabetic())
        .map(|word| String::from_utf8_lossy(word).to_lowercase());
    let unknown: Vec<String> = words.filter(|word| !WORDS.contains(word.as_str())).collect();
    fits && digits <= MAX_DIGITS
        && match &unknown[..] {
            [] => true,
            [letters] => letters.len() <= 2 && digits > 0,
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use super::is_plain_code;

    #[test]
    fn a_name_or_an_account_number_is_no_code() {
        let codes = ["unknown_debtor", "E1023", "INVALID_AMOUNT", "InvalidIban", "http_400"];
        assert!(codes.into_iter().all(is_plain_code));
        let others =
            ["DE89370400440532013000", "no_Mustermann", "DUPLICATE_MUSTERMANN", "bad value", "zip_10115"];
        assert!(!others.into_iter().any(is_plain_code));
    }
}
