//! The functions on text, numbers and dates.

use compact_str::CompactString;
use jiff::civil::Date;
use jiff::{Span, Timestamp};
use rust_decimal::{Decimal, RoundingStrategy};

use crate::Type::{self, Boolean, Integer, Text};
use crate::value::all_digits;
use crate::{Value, money, unpad};

pub(super) const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Function {
    pub name: &'static str,
    pub takes: &'static [Type],
    pub gives: Type,
    /// Called with a first argument that is neither absent, null nor bad. `None` makes the result bad.
    body: fn(&[&Value]) -> Option<Value>,
}

impl Function {
    pub(super) const MAX_ARGUMENTS: usize = 3;

    /// None of the arguments is bad.
    #[inline]
    pub(super) fn apply(&self, arguments: &[&Value]) -> Value {
        match arguments {
            [Value::Null] if self.name == "length" => Value::Integer(0),
            [empty @ (Value::Absent | Value::Null), ..] => (*empty).clone(),
            [Value::Text(text), ..]
                if text.is_empty() && !matches!(self.gives, Text | Boolean) && self.name != "length" =>
            {
                Value::Null
            }
            _ => (self.body)(arguments).unwrap_or_else(|| {
                Value::bad(&format!("`{}` was given a value that it cannot work on", self.name))
            }),
        }
    }
}

#[inline(always)]
pub(super) fn bounded(text: CompactString) -> Value {
    if text.len() > MAX_TEXT_BYTES { Value::bad("a text is longer than 1 MiB") } else { Value::Text(text) }
}

macro_rules! functions {
    ($($name:ident($($takes:expr),*) -> $gives:expr, $body:expr;)*) => {
        &[$(Function { name: stringify!($name), takes: &[$($takes),*], gives: $gives, body: $body }),*]
    };
}

pub(super) static FUNCTIONS: &[Function] = functions! {
    unpad(Text) -> Text, |v| Some(Value::text(unpad(v[0].as_str().trim_ascii())));
    intact(Text) -> Text, |v| Some(if is_mangled(v[0].as_str()) { Value::bad(MANGLED) } else { Value::clone(v[0]) });
    pad(Text, Integer) -> Text, |v| pad(v[0].as_str(), count(v[1])?);
    trim(Text) -> Text, |v| Some(Value::text(v[0].as_str().trim()));
    upper(Text) -> Text, |v| Some(Value::text(&v[0].as_str().to_uppercase()));
    lower(Text) -> Text, |v| Some(Value::text(&v[0].as_str().to_lowercase()));
    length(Text) -> Integer, |v| Some(Value::Integer(v[0].as_str().chars().count() as i64));
    substring(Text, Integer, Integer) -> Text,
        |v| Some(Value::Text(v[0].as_str().chars().skip(count(v[1])?).take(count(v[2])?).collect()));
    replace(Text, Text, Text) -> Text, |v| replace(v[0].as_str(), v[1].as_str(), v[2].as_str());
    contains(Text, Text) -> Boolean, |v| Some(Value::Boolean(v[0].as_str().contains(v[1].as_str())));
    starts_with(Text, Text) -> Boolean, |v| Some(Value::Boolean(v[0].as_str().starts_with(v[1].as_str())));
    ends_with(Text, Text) -> Boolean, |v| Some(Value::Boolean(v[0].as_str().ends_with(v[1].as_str())));

    int(Text) -> Integer, |v| v[0].as_str().trim().parse().ok().map(Value::Integer);
    int(Type::Decimal) -> Integer,
        |v| v[0].number().filter(Decimal::is_integer).and_then(|n| n.try_into().ok()).map(Value::Integer);
    decimal(Text) -> Type::Decimal, |v| money::parse(v[0].as_str().trim()).map(Value::Decimal);
    decimal(Type::Decimal) -> Type::Decimal, |v| v[0].number().map(Value::Decimal);
    abs(Integer) -> Integer, |v| i64::try_from(v[0].number()?.abs()).ok().map(Value::Integer);
    abs(Type::Decimal) -> Type::Decimal, |v| Some(Value::Decimal(v[0].number()?.abs()));
    round(Type::Decimal, Integer) -> Type::Decimal, |v| round(v[0].number()?, v[1]);
    divide(Type::Decimal, Type::Decimal, Integer) -> Type::Decimal,
        |v| v[1].number().map_or(Some(Value::Null), |by| round(v[0].number()?.checked_div(by)?, v[2]));
    money(Type::Decimal, Text) -> Type::Decimal,
        |v| Some(Value::Decimal(money::in_currency(v[0].number()?, v[1].as_str())));

    date(Text) -> Type::Date, |v| date(v[0], |text| text.parse());
    date(Text, Text) -> Type::Date, |v| date(v[0], |text| Date::strptime(v[1].as_str(), text));
    timestamp(Text) -> Type::Timestamp, |v| v[0].as_str().trim().parse::<Timestamp>().ok().map(Value::Timestamp);
    year(Type::Date) -> Integer, |v| Some(Value::Integer(day(v[0])?.year().into()));
    month(Type::Date) -> Integer, |v| Some(Value::Integer(day(v[0])?.month().into()));
    day(Type::Date) -> Integer, |v| Some(Value::Integer(day(v[0])?.day().into()));
    add_days(Type::Date, Integer) -> Type::Date, |v| shift(v, |days| Span::new().try_days(days));
    add_months(Type::Date, Integer) -> Type::Date, |v| shift(v, |months| Span::new().try_months(months));
    days_between(Type::Date, Type::Date) -> Integer, |v| Some(match (day(v[0])?, day(v[1])) {
        (from, Some(to)) => Value::Integer(from.duration_until(to).as_hours() / 24),
        (_, None) => Value::Null,
    });
    format_date(Type::Date, Text) -> Text,
        |v| jiff::fmt::strtime::format(v[1].as_str(), day(v[0])?).ok().map(|text| bounded(text.into()));
};

fn count(value: &Value) -> Option<usize> {
    let Value::Integer(count) = value else { return None };
    usize::try_from(*count).ok().filter(|&count| count <= MAX_TEXT_BYTES)
}

fn day(value: &Value) -> Option<Date> {
    if let Value::Date(date) = value { Some(*date) } else { None }
}

const MANGLED: &str =
    "a spreadsheet has rewritten an id as a number, like 1001.0, 1,001 or 1.0E+09; format its column as text";

/// Whether an id has been through a number format. Loaded as it is, it would be somebody new.
fn is_mangled(id: &str) -> bool {
    let Some((head, rest)) = id.split_once(['.', ',', ' ', '\u{202f}', 'E', 'e']) else { return false };
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let exponent = id.split_once("E+").or_else(|| id.split_once("e+"));
    let after_mark = !id[head.len()..].starts_with(['E', 'e']);
    let mut groups = rest.split(['.', ',', ' ', '\u{202f}']);
    digits(head)
        && (exponent.is_some_and(|(_, power)| digits(power))
            || after_mark
                && groups.all(|group| digits(group) && (group.len() == 3 || matches!(group, "0" | "00"))))
}

fn pad(text: &str, width: usize) -> Option<Value> {
    let mut padded = String::new();
    pad_into(text, width, &mut padded);
    Some(Value::Text(padded.into()))
}

/// Only all-digit text is padded, as in SAP.
#[inline(always)]
pub(super) fn pad_into(text: &str, width: usize, out: &mut String) {
    if text.len() < width && !text.is_empty() && all_digits(text) {
        (text.len()..width).for_each(|_| out.push('0'));
    }
    out.push_str(text);
}

fn replace(text: &str, old: &str, new: &str) -> Option<Value> {
    let fits = !old.is_empty() && text.matches(old).count().saturating_mul(new.len()) <= MAX_TEXT_BYTES;
    fits.then(|| bounded(text.replace(old, new).into()))
}

fn round(number: Decimal, digits: &Value) -> Option<Value> {
    let digits = u32::try_from(count(digits)?).ok()?;
    let mut rounded = number.round_dp_with_strategy(digits, RoundingStrategy::MidpointAwayFromZero);
    rounded.rescale(digits.min(Decimal::MAX_SCALE));
    (rounded.scale() == digits).then_some(Value::Decimal(rounded))
}

/// SAP writes "no date" as zeros.
fn date(text: &Value, parse: impl Fn(&str) -> Result<Date, jiff::Error>) -> Option<Value> {
    let text = text.as_str().trim();
    if text.bytes().all(|byte| b"0-./".contains(&byte)) {
        return Some(Value::Null);
    }
    parse(text).ok().map(Value::Date)
}

fn shift(arguments: &[&Value], span: fn(i64) -> Result<Span, jiff::Error>) -> Option<Value> {
    let Value::Integer(by) = *arguments[1] else { return Some(Value::Null) };
    day(arguments[0])?.checked_add(span(by).ok()?).ok().map(Value::Date)
}
