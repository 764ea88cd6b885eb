//! Numbers as people and SAP write them: `1.234,56`, `1,234.56`, `1 234,56`, `12,50-`, `(12.50)`, `1.2E+3`.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    #[serde(alias = ".")]
    Point,
    #[serde(alias = ",")]
    Comma,
}

/// The exact number, if `text` is one under this mark. Groups must be whole thousands, so most texts are a
/// number under one mark only.
pub(super) fn read(text: &str, mark: DecimalMark) -> Option<Decimal> {
    let (negative, text) = signed(text);
    let (digits, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], Some(text[at + 1..].parse::<i8>().ok()?)),
        None => (text, None),
    };
    let mark = if mark == DecimalMark::Point { '.' } else { ',' };
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let whole_fits = plain(whole) || exponent.is_none() && in_thousands(whole);
    if !whole_fits || !plain(fraction) || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
    let mut number =
        digits.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    let mut scale = i32::try_from(fraction.len()).ok()? - i32::from(exponent.unwrap_or(0));
    while scale < 0 {
        (number, scale) = (number.checked_mul(10)?, scale + 1);
    }
    Decimal::try_from_i128_with_scale(if negative { -number } else { number }, scale as u32).ok()
}

fn signed(text: &str) -> (bool, &str) {
    const MINUS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(MINUS).or_else(|| text.strip_suffix(MINUS)).or_else(bracketed) {
        Some(rest) => (true, rest.trim()),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn in_thousands(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) else { return false };
    let fits = |(index, group): (usize, &str)| {
        let length = if index == 0 { (1..=3).contains(&group.len()) } else { group.len() == 3 };
        length && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    ".,' \u{a0}\u{202f}\u{2009}\u{2019}".contains(separator)
        && !whole.starts_with('0')
        && whole.split(separator).enumerate().all(fits)
}
