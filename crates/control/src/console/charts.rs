//! Bar charts of recent runs, as inline SVG.

use maud::{Markup, html};

use super::words::{Times, counted, duration, number};
use crate::RunBrief;
use crate::brief::RunState;

const FEWEST_SLOTS: usize = 14;

pub(super) fn rows(runs: &[RunBrief], times: &Times) -> Markup {
    let series: [Series; 2] = [("Read", |run| run.received), ("Stored", |run| run.stored)];
    chart("Rows per run", &series, number, runs, times)
}

pub(super) fn durations(runs: &[RunBrief], times: &Times) -> Markup {
    chart("Duration per run", &[("Duration", |run| run.millis.unwrap_or(0))], duration, runs, times)
}

type Series = (&'static str, fn(&RunBrief) -> u64);

/// A round top for the axis. A first run is many times the size of a day's, and would flatten all
/// the others, so a lone giant is cut off and labelled instead.
fn top(mut peaks: Vec<u64>) -> u64 {
    peaks.sort_unstable();
    let highest = match peaks[..] {
        [_, .., second, first] if second > 0 && first / 4 > second => second.saturating_add(second / 4),
        _ => peaks.last().copied().unwrap_or(0),
    };
    let step = 10u64.pow(highest.max(1).ilog10());
    highest.div_ceil(step).saturating_mul(step).max(2)
}

fn chart(
    title: &str,
    series: &[Series],
    words: fn(u64) -> String,
    runs: &[RunBrief],
    times: &Times,
) -> Markup {
    let (Some(newest), Some(oldest)) = (runs.first(), runs.last()) else { return html! {} };
    let peak = |run: &RunBrief| series.iter().map(|(_, value)| value(run)).max().unwrap_or(0);
    let top = top(runs.iter().map(peak).collect());
    let height = |value: u64| (u128::from(value.min(top)) * 100).div_ceil(u128::from(top));
    let (slots, width) = (runs.len().max(FEWEST_SLOTS), 14 / series.len());
    let describe = |run: &RunBrief| {
        let values: Vec<_> =
            series.iter().map(|(name, value)| format!("{name} {}", words(value(run)))).collect();
        let values =
            if series.len() == 1 && run.millis.is_none() { vec!["not known".into()] } else { values };
        format!("{}, {}: {}", times.short(run.started_at), run.state(times.now).as_str(), values.join(", "))
    };
    html! {
        section.card.chart {
            header {
                h2 { (title) }
                span.legend {
                    @if series.len() > 1 { span.pale { (series[0].0) } span.solid { (series[1].0) } }
                    @if runs.iter().any(|run| run.state(times.now) == RunState::Failed) { span.failed { "Failed" } }
                }
            }
            .plot {
                .axis aria-hidden="true" { span { (words(top)) } span { "0" } }
                svg viewBox={ "0 0 " (slots * 20) " 106" } preserveAspectRatio="none" role="img"
                    aria-label={ (title) ", " (counted(runs.len(), "run")) ". Latest: " (describe(newest)) } {
                    path.grid d={ "M0 .5H" (slots * 20) "M0 50H" (slots * 20) "M0 100H" (slots * 20) } {}
                    @for (age, run) in runs.iter().enumerate() {
                        @let x = (slots - 1 - age) * 20;
                        g class=(run.state(times.now).as_str()) {
                            title { (describe(run)) }
                            rect.slot x=(x) width="20" height="100" {}
                            @for (index, (_, value)) in series.iter().enumerate() {
                                @let height = height(value(run));
                                rect class=(if index + 1 < series.len() { "pale" } else { "solid" })
                                    x=(x + 3 + index * width) y=(100 - height) width=(width) height=(height) {}
                            }
                            @if peak(run) > top { path.cut d={ "M" (x) " 14l20 -6" } {} }
                            @if run.state(times.now) == RunState::Failed { rect.solid x=(x + 3) y="102" width="14" height="4" {} }
                        }
                    }
                }
                p.span {
                    span { (counted(runs.len(), "run")) " since " (times.at(oldest.started_at)) }
                    @if let Some(giant) = runs.iter().map(peak).find(|peak| *peak > top) { span { "Cut bar: " (words(giant)) } }
                }
            }
        }
    }
}
