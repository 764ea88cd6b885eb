//! Numbers, times and messages as people read them.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

/// Groups the digits of a count or an exact amount.
pub(super) fn number(value: impl Display) -> String {
    let mut text = value.to_string();
    let (first, mut end) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    while end > first + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn duration(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis} ms"),
        seconds @ ..10 => format!("{seconds}.{} s", millis % 1000 / 100),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Tells times in one zone, which is a handler's schedule's wherever there is a handler.
pub(super) struct Times {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Times {
    pub(super) fn format(&self, time: Timestamp, pattern: &str) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime(pattern).to_string()
    }

    pub(super) fn short(&self, time: Timestamp) -> String {
        let this_year = self.format(time, "%Y") == self.format(self.now, "%Y");
        self.format(time, if this_year { "%-d %b %H:%M" } else { "%-d %b %Y %H:%M" })
    }

    pub(super) fn at(&self, time: Timestamp) -> Markup {
        self.tag(time, &self.short(time))
    }

    pub(super) fn relative(&self, time: Timestamp) -> Markup {
        let seconds = time.duration_since(self.now).as_secs();
        let span = match seconds.abs() / 60 {
            0 => return self.tag(time, if seconds > 0 { "in a moment" } else { "just now" }),
            minutes @ ..90 => format!("{minutes} min"),
            minutes @ ..2880 => format!("{} h", (minutes + 30) / 60),
            minutes => format!("{} days", (minutes + 720) / 1440),
        };
        self.tag(time, &if seconds > 0 { format!("in {span}") } else { format!("{span} ago") })
    }

    fn tag(&self, time: Timestamp, text: &str) -> Markup {
        html! { time datetime=(format!("{time:.0}")) title=(self.format(time, "%a %Y-%m-%d %H:%M:%S %Z")) { (text) } }
    }
}

/// A message, with what stands in backticks set as code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @if text.matches('`').count().is_multiple_of(2) {
            @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}

/// An error's message, which starts small and has no full stop.
pub(super) fn sentence(text: &str) -> Markup {
    let mut letters = text.chars();
    let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    prose(&format!("{first}{}{}", letters.as_str(), if text.ends_with(['.', '?']) { "" } else { "." }))
}
