//! Dates and times as people and SAP write them.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How `03/04/2026` is meant. With dots the day always comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time of day, perhaps with an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    date: Date,
    time: Time,
    offset: Option<Offset>,
}

impl Moment {
    /// In the hour that autumn repeats, this is the first of the two.
    pub(super) fn timestamp(self, zone: &TimeZone) -> Option<Timestamp> {
        let local = self.date.to_datetime(self.time);
        self.offset.map_or_else(|| zone.to_timestamp(local), |offset| offset.to_timestamp(local)).ok()
    }

    /// When the clocks were put back, if this time of day came twice because of that.
    pub(super) fn clock_change(self, zone: &TimeZone) -> Option<Timestamp> {
        let local = zone.to_ambiguous_timestamp(self.date.to_datetime(self.time));
        let is_repeated = self.offset.is_none() && matches!(local.offset(), AmbiguousOffset::Fold { .. });
        let first = local.earlier().ok().filter(|_| is_repeated)?;
        Some(zone.following(first).next()?.timestamp())
    }

    /// An instant such as `2026-03-30T22:00:00Z` stands for the day that it is in `zone`.
    pub(super) fn date(self, zone: &TimeZone) -> Option<Date> {
        if self.offset.is_none() || self.time == Time::midnight() {
            return Some(self.date);
        }
        Some(zone.to_datetime(self.timestamp(zone)?).date())
    }
}

/// SAP's empty date: `00000000`, `0000-00-00` or `00.00.0000`, with or without a time.
pub(super) fn is_no_date(text: &str) -> bool {
    text.len() >= 8 && text.bytes().all(|byte| b"0-./: TZ".contains(&byte))
}

pub(super) fn read_as(text: &str, format: &str) -> Option<Moment> {
    let parts = jiff::fmt::strtime::parse(format, text).ok()?;
    let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
    Some(Moment { date: parts.to_date().ok()?, time, offset: parts.offset() })
}

pub(super) fn read(text: &str, order: DateOrder) -> Option<Moment> {
    let mut rest = Rest(text);
    let mut date = date(&mut rest, order)?;
    if rest.0.is_empty() {
        return Some(Moment { date, time: Time::midnight(), offset: None });
    }
    rest.skip("Tt, ");
    // SAP writes the end of a day so.
    let time = match rest.0.strip_prefix("240000").or(rest.0.strip_prefix("24:00:00")) {
        Some(after) => {
            (date, rest.0) = (date.tomorrow().ok()?, after);
            Time::midnight()
        }
        None => time(&mut rest)?,
    };
    let offset = if rest.0.is_empty() { None } else { Some(offset(rest.0)?) };
    Some(Moment { date, time, offset })
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn take(&mut self, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.0.chars().take(most).take_while(|&c| wanted(c)).map(char::len_utf8).sum();
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    fn digits(&mut self, most: usize) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().take(most).take_while(u8::is_ascii_digit).count());
        taken
    }

    fn skip(&mut self, marks: &str) -> &'a str {
        self.take(2, |c| marks.contains(c))
    }

    /// A number or a month's name.
    fn part(&mut self) -> &'a str {
        match self.digits(8) {
            "" => self.take(10, char::is_alphabetic),
            digits => digits,
        }
    }
}

fn date(rest: &mut Rest<'_>, order: DateOrder) -> Option<Date> {
    let numeric = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    let first = rest.part();
    let (year, month, day) = if first.len() == 8 && numeric(first) {
        (&first[..4], &first[4..6], &first[6..])
    } else {
        let (mark, second) = (rest.skip("-./ "), rest.part());
        let (second_mark, third) = (rest.skip("-./, "), rest.digits(4));
        let runs_on = numeric(rest.0) && !(mark == "-" && first.len() == 4 && third.len() == 2);
        match (numeric(first), numeric(second)) {
            _ if runs_on => return None,
            (true, true) if mark != second_mark => return None,
            (true, _) if first.len() == 4 => (first, second, third),
            (true, true) if order == DateOrder::MonthFirst && !mark.starts_with('.') => {
                (third, first, second)
            }
            (true, _) => (third, second, first),
            (false, _) => (third, first, second),
        }
    };
    // The century of a year in two digits would be a guess.
    let year = year.parse().ok().filter(|&number| year.len() == 4 && number > 0)?;
    Date::new(year, month.parse().ok().or_else(|| month_named(month))?, day.parse().ok()?).ok()
}

fn month_named(name: &str) -> Option<i8> {
    const MONTHS: [&str; 12] = [
        "january januar jänner",
        "february februar",
        "march märz mrz",
        "april",
        "may mai",
        "june juni",
        "july juli",
        "august",
        "september",
        "october oktober",
        "november",
        "december dezember",
    ];
    let name = Some(name.to_lowercase()).filter(|name| name.chars().count() >= 3)?;
    let index = MONTHS.iter().position(|names| names.split(' ').any(|known| known.starts_with(&name)))?;
    Some(index as i8 + 1)
}

fn time(rest: &mut Rest<'_>) -> Option<Time> {
    let mut hour: i8 = rest.digits(2).parse().ok()?;
    rest.skip(":");
    let minute = Some(rest.digits(2)).filter(|digits| digits.len() == 2)?.parse().ok()?;
    rest.skip(":");
    let second = match rest.digits(2) {
        "" => 0,
        digits if digits.len() == 2 => digits.parse().ok()?,
        _ => return None,
    };
    rest.skip(".,");
    let fraction = rest.digits(12).bytes().chain(std::iter::repeat(b'0')).take(9);
    let nanosecond = fraction.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
    rest.skip(" \u{202f}");
    for (suffix, hours) in [("am", 0), ("pm", 12)] {
        if rest.0.get(..2).is_some_and(|word| word.eq_ignore_ascii_case(suffix)) && (1..=12).contains(&hour) {
            (hour, rest.0) = (hour % 12 + hours, rest.0[2..].trim_start());
        }
    }
    Time::new(hour, minute, second, nanosecond).ok()
}

fn offset(text: &str) -> Option<Offset> {
    if ["Z", "UTC", "GMT"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(Offset::UTC);
    }
    let mut rest = Rest(text.strip_prefix(['+', '-'])?);
    let hours: i32 = Some(rest.digits(2)).filter(|digits| digits.len() == 2)?.parse().ok()?;
    rest.skip(":");
    let minutes: i32 = if rest.0.is_empty() { 0 } else { rest.digits(2).parse().ok()? };
    let seconds = (hours * 60 + minutes) * if text.starts_with('-') { -60 } else { 60 };
    Offset::from_seconds(seconds).ok().filter(|_| rest.0.is_empty() && minutes < 60)
}
