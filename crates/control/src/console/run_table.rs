//! The run table: a row for each object, grouped by run.

use duebridge_control_api::{Manifest, ReasonKind, RunStatus};
use jiff::Timestamp;
use maud::{Markup, html};

use super::handler::{path, run_link};
use super::parts::{badge, table_head};
use super::visit::address;
use super::words::{Times, counted, duration, number, prose};
use crate::brief::{RunState, dropped_by_rule, unmappable};
use crate::{Alike, Handler, Run, RunFilter};

const COLUMNS: [&str; 7] = ["Run", "Object", "Window", "Read", "Stored", "Not stored", "Status"];

pub(super) fn is_busy(runs: &[Run], now: Timestamp) -> bool {
    runs.iter().any(|run| run.brief.state(now) == RunState::Running)
}

pub(super) fn table(handler: &Handler, runs: &[Run], wanted: &RunFilter, times: &Times) -> Markup {
    html! {
        table.runs.stacked {
            (table_head(&COLUMNS))
            @for run in runs { tbody { (rows(handler, run, wanted, times)) } }
        }
    }
}

fn rows(handler: &Handler, run: &Run, wanted: &RunFilter, times: &Times) -> Markup {
    let brief = &run.brief;
    let manifests: Vec<_> = run.manifests.iter().filter(|manifest| wanted.shows(manifest)).collect();
    let absent = wanted.not_reached(brief);
    let heading = html! {
        th.run scope="rowgroup" rowspan=(2 * manifests.len() + absent.len()) {
            (times.at(brief.started_at))
            small { a.id href=(run_link(handler, &brief.run_id)) { (brief.run_id) } }
            @if let Some(millis) = brief.millis { small { "took " (duration(millis)) } }
        }
    };
    // Where a filter hides the object that failed, its error still says why the others were not reached.
    let failed = run.manifests.iter().find(|manifest| manifest.status == RunStatus::Failed && !brief.paused);
    let hidden_cause = failed.filter(|failed| !wanted.shows(failed));
    html! {
        @for (index, manifest) in manifests.iter().enumerate() {
            tr { @if index == 0 { (heading) } (cells(run, manifest, times)) }
            tr.more { td colspan="6" { (explanation(manifest, times)) } }
        }
        @for (index, object) in absent.iter().enumerate() {
            tr.absent {
                @if index == 0 && manifests.is_empty() { (heading) }
                td.lead { span.object { (object) } } td colspan="4" {}
                td.outcome.corner.whole[hidden_cause.is_some()] {
                    @if brief.state(times.now) == RunState::Running { (badge("waiting")) } @else { span.badge { "not reached" } }
                    @if let Some(failed) = hidden_cause {
                        p.fault { "Failed at " (failed.object) @if let Some(error) = &failed.error { ": " (prose(error)) } }
                    }
                }
            }
        }
        @if let Some(alike) = &run.alike { (folded(handler, run, alike, wanted, times)) }
    }
}

fn folded(handler: &Handler, run: &Run, alike: &Alike, wanted: &RunFilter, times: &Times) -> Markup {
    let (since, until) = (alike.since.to_string(), run.brief.started_at.to_string());
    let query = [
        ("object", wanted.object.as_deref().unwrap_or_default()),
        ("status", wanted.status.map_or("", RunStatus::as_str)),
        ("since", &since),
        ("until", &until),
    ];
    html! {
        tr.alike { td.whole colspan="7" {
            a href=(address(&format!("{}/runs", path(handler)), query)) { (counted(alike.count, "earlier run")) }
            " ended the same way, back to " (times.at(alike.since)) "."
            @if wanted.object.is_none() { " " span.quiet { (number(alike.received)) " read, " (number(alike.stored)) " stored" } }
        } }
    }
}

fn cells(run: &Run, manifest: &Manifest, times: &Times) -> Markup {
    let state = run.brief.state_of(manifest, times.now);
    let error = manifest.error.as_ref().filter(|_| state != RunState::Paused);
    let left_out = [
        ("refused", manifest.rejected, "refused by the Loader"),
        ("refused", unmappable(manifest), "not mappable"),
        ("held", manifest.held, "held"),
        ("quiet", dropped_by_rule(manifest), "dropped by rule"),
    ];
    html! {
        td.lead {
            // The style sheet shows the next row while this is open.
            details data-key={ (manifest.run_id) " " (manifest.object) } { summary.object data-step { (manifest.object) } }
        }
        td.window.whole {
            @match (manifest.watermark_from, manifest.watermark_to) {
                (Some(from), Some(to)) => { (times.at(from)) " → " (times.at(to)) }
                (None, Some(to)) => { "Everything to " (times.at(to)) }
                _ => {}
            }
            @if run.brief.caught_up.contains(&manifest.object) {
                " " span.tag title="It made up for a run that failed or never started" { "catch-up" }
            }
        }
        td.count data-label="Read" { (number(manifest.received)) }
        td.count data-label="Stored" { (number(manifest.stored)) }
        td.count data-label=(COLUMNS[5]) {
            @for (class, count, words) in left_out { @if count > 0 { span class=(class) { (number(count)) " " (words) } " " } }
            @if left_out.iter().all(|(_, count, _)| *count == 0) { span.quiet { "0" } }
        }
        td.outcome.corner.whole[error.is_some()] {
            (badge(state.as_str()))
            @if let Some(error) = error { p.fault { (prose(error)) } }
            @if state == RunState::Silent { small { "since " (times.at(run.brief.reported_at)) } }
        }
    }
}

/// The way from Read to Stored, as a sum.
fn explanation(manifest: &Manifest, times: &Times) -> Markup {
    let terms = [
        ("+", manifest.carried, "Carried", "handled without being read in this run"),
        ("−", manifest.merged, "Merged", "folded into another row"),
        ("−", manifest.unchanged, "Unchanged", "already at the Loader"),
        ("−", manifest.held, "Held", "waiting for a parent, a field or consent"),
        ("−", dropped_by_rule(manifest), "Dropped by rule", "as the variant intends"),
        ("−", unmappable(manifest), "Not mappable", "the variant cannot read them"),
        ("−", manifest.rejected, "Refused by the Loader", "tried again in each run"),
    ];
    html! {
        .why {
            dl.sum {
                div { dt { "Read" @if let Some(dated) = manifest.in_window { span { (number(dated)) " dated inside the window" } } } dd { (number(manifest.received)) } }
                @for (sign, count, name, meaning) in terms {
                    div.quiet[count == 0] { dt { (name) span { (meaning) } } dd { @if count > 0 { (sign) " " } (number(count)) } }
                }
                div { dt { "Stored" } dd { (number(manifest.stored)) } }
            }
            ul.reasons {
                @if manifest.status != RunStatus::Delivered { li.quiet { "These are the counts so far, so they need not add up." } }
                @else if !manifest.adds_up() { li.fault { "These counts do not add up." } }
                @for reason in &manifest.reasons {
                    li {
                        strong { (number(reason.count)) " " (kind(reason.kind)) } " " code { (reason.code) }
                        @if let Some(since) = reason.since { span.quiet { " since " (times.at(since)) } }
                        @if !reason.keys.is_empty() { small.id { (reason.keys.join(", ")) } }
                    }
                }
                @if let Some(release) = &manifest.collector_version {
                    li.quiet {
                        "Collector " (release)
                        @if let Some((variant, version)) = manifest.variant.as_ref().zip(manifest.variant_version) { ", with version " (version) " of " (variant) }
                    }
                }
            }
        }
    }
}

pub(super) fn kind(kind: ReasonKind) -> &'static str {
    match kind {
        ReasonKind::Rule => "dropped by a rule",
        ReasonKind::Unmappable => "not mappable",
        ReasonKind::Rejected => "refused by the Loader",
        ReasonKind::Held => "held",
        ReasonKind::MassRemoval => "waiting to be deleted",
    }
}
