//! A manifest's window against the schedule and the calendar.

use duebridge_config::{DesiredState, Schedule};
use duebridge_control_api::Manifest;
use jiff::SignedDuration;
use jiff::civil::{Date, Weekday};

use crate::history::Report;

/// Whether the window is longer than the schedule's gap where it starts: Friday to Monday is no
/// catch-up on a schedule that leaves out weekends.
pub(crate) fn is_catch_up(manifest: &Manifest, schedule: &Schedule) -> bool {
    let longer = || {
        let (from, to) = (manifest.watermark_from?, manifest.watermark_to?);
        // A run may start a little early by our clock, and a good deal late.
        let inside = from.checked_add(SignedDuration::from_mins(1)).ok()?;
        let gap = schedule.next_after(inside)?.duration_since(schedule.until(inside).next()?);
        Some(to.duration_since(from) > gap + (gap / 2).min(SignedDuration::from_hours(1)))
    };
    longer().unwrap_or(false)
}

/// The latest business day whose postings the run should have seen. A day counts from its noon, so that
/// Monday morning's run, which covers Sunday, expects nothing, and Saturday's expects Friday's.
pub(super) fn business_day(report: &Report, record: &DesiredState) -> Option<Date> {
    let zone = record.sap.zone();
    let end = zone.to_datetime(report.manifest.watermark_to.unwrap_or(report.run_at));
    let (first, last) = match report.manifest.watermark_from {
        Some(from) if end.hour() < 12 => (zone.to_datetime(from).date(), end.date().yesterday().ok()?),
        Some(from) => (zone.to_datetime(from).date(), end.date()),
        None => (end.date(), end.date()),
    };
    std::iter::successors(Some(last), |day| day.yesterday().ok()).take_while(|day| *day >= first).find(
        |day| !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) && !record.holidays.contains(day),
    )
}
