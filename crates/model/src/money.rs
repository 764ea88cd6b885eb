//! Decimal arithmetic that fails where `rust_decimal` would round in silence.

use rust_decimal::Decimal;

/// The minor units of ISO 4217.
#[inline]
fn digits(currency: &str) -> u32 {
    match currency.as_bytes() {
        b"BIF" | b"CLP" | b"DJF" | b"GNF" | b"ISK" | b"JPY" | b"KMF" | b"KRW" | b"PYG" | b"RWF" | b"UGX"
        | b"UYI" | b"VND" | b"VUV" | b"XAF" | b"XOF" | b"XPF" => 0,
        b"BHD" | b"IQD" | b"JOD" | b"KWD" | b"LYD" | b"OMR" | b"TND" => 3,
        b"CLF" | b"UYW" => 4,
        _ => 2,
    }
}

/// Whether [`in_currency`] would leave it as it is.
#[inline]
pub(crate) fn is_in_currency(amount: &Decimal, currency: &str) -> bool {
    amount.scale() == digits(currency) && !(amount.is_zero() && amount.is_sign_negative())
}

/// The same amount with the currency's digits, and more only where they are not zero.
pub(crate) fn in_currency(mut amount: Decimal, currency: &str) -> Decimal {
    let digits = digits(currency);
    if amount.scale() > digits {
        amount = amount.normalize();
    }
    if amount.scale() < digits {
        amount.rescale(digits);
    }
    if amount.is_zero() {
        amount.set_sign_positive(true);
    }
    amount
}

/// Plain digits with a sign and a point, and no more of them than can be kept.
pub(crate) fn parse(text: &str) -> Option<Decimal> {
    // The library's parser recurses for each digit, and skips `_`.
    (text.len() <= 64 && !text.contains('_')).then(|| Decimal::from_str_exact(text).ok())?
}

pub(crate) fn add(a: Decimal, b: Decimal) -> Option<Decimal> {
    let exact = |sum: &Decimal| a.is_zero() || b.is_zero() || sum.scale() >= a.scale().max(b.scale());
    a.checked_add(b).filter(exact)
}

pub(crate) fn multiply(a: Decimal, b: Decimal) -> Option<Decimal> {
    let (a, b) = (a.normalize(), b.normalize());
    a.checked_mul(b).filter(|product| a.is_zero() || b.is_zero() || product.scale() == a.scale() + b.scale())
}
