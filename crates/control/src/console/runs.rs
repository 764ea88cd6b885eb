//! The run table: a row for each manifest, grouped by run.

use axum::response::Response;
use duebridge_config::{Invalid, from_value};
use duebridge_control_api::{Manifest, ReasonKind, RunStatus};
use jiff::Timestamp;
use jiff::civil::Date;
use maud::{Markup, html};

use super::handler::{self, path, run_link};
use super::parts::{badge, empty, filter, pager, table_head};
use super::visit::Visit;
use super::words::{Times, duration, number, prose};
use crate::error::Result;
use crate::history::SILENCE;
use crate::{Handler, Run, RunFilter};

const PAGE: u32 = 15;

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let (wanted, times) = (wanted(visit, &handler)?, handler::times(visit, &handler));
    let runs = visit.app.runs.list(&visit.actor, &handler.record.id, &wanted, &visit.paging(PAGE))?;
    let statuses = [RunStatus::Delivered, RunStatus::Failed, RunStatus::Running].map(RunStatus::as_str);
    let content = html! {
        form.filters action=(visit.path()) data-filter {
            (filter(visit, "object", "Object", handler.record.objects.iter().map(String::as_str)))
            (filter(visit, "status", "Status", statuses))
            @for (name, label) in [("from", "From"), ("to", "To")] {
                .field { label for=(name) { (label) } input id=(name) name=(name) type="date" value=(visit.field(name)); }
            }
            .field.grow { label for="run" { "Run id" } input #run type="search" name="run" value=(visit.field("run")) autocomplete="off"; }
            button.unscripted { "Filter" }
            a.button #export data-live href=(visit.link(&format!("{}/runs.csv", path(&handler)), "", "")) { "Export CSV" }
        }
        #runs data-live {
            .card {
                @if handler.recent_runs.is_empty() {
                    (empty("No run yet", "Runs appear here once the handler is deployed and its schedule fires."))
                } @else if runs.items.is_empty() {
                    .empty { h2 { "No run matches" } a.button href=(visit.path()) { "Show all" } }
                } @else { (table(&handler, &runs.items, &wanted, &times)) }
            }
            (pager(visit, runs.next.as_deref()))
        }
    };
    Ok(handler::page(visit, &handler, is_busy(&runs.items, visit.now), &content))
}

/// The filter bar's values. Days are those of the schedule's zone, and both ends count.
pub(super) fn wanted(visit: &Visit, handler: &Handler) -> Result<RunFilter> {
    let start_of = |name: &str, days_later: i64| {
        let start = |text: String| -> Result<Timestamp, jiff::Error> {
            let day = text.parse::<Date>()?.checked_add(jiff::Span::new().days(days_later))?;
            Ok(day.to_zoned_datetime(handler.record.schedule.zone())?.timestamp())
        };
        visit
            .given(name)
            .map(start)
            .transpose()
            .map_err(|_| Invalid::at(name, "must be a date such as 2026-03-31"))
    };
    Ok(RunFilter {
        object: visit.given("object"),
        status: visit.given("status").map(|status| from_value(status.into())).transpose()?,
        run_id: visit.given("run"),
        since: start_of("from", 0)?,
        until: start_of("to", 1)?,
    })
}

fn is_under_way(run: &Run, now: Timestamp) -> bool {
    run.brief.status == RunStatus::Running && now.duration_since(run.brief.reported_at) < SILENCE
}

pub(super) fn is_busy(runs: &[Run], now: Timestamp) -> bool {
    runs.iter().any(|run| is_under_way(run, now))
}

/// How long a run took. None until it has ended.
pub(super) fn millis(run: &Run) -> Option<u64> {
    let end = run.manifests.iter().filter_map(|manifest| manifest.finished_at).max()?;
    end.duration_since(run.brief.started_at)
        .as_millis()
        .try_into()
        .ok()
        .filter(|_| run.brief.status.is_finished())
}

pub(super) fn table(handler: &Handler, runs: &[Run], wanted: &RunFilter, times: &Times) -> Markup {
    let is_wanted = |object: &String| wanted.object.as_ref().is_none_or(|wanted| wanted == object);
    html! {
        table.runs.stacked {
            (table_head(&["Run", "Object", "Window", "Read", "Stored", "Rejected", "Status"]))
            @for run in runs {
                @let manifests: Vec<_> = run.manifests.iter()
                    .filter(|manifest| is_wanted(&manifest.object) && wanted.status.is_none_or(|status| status == manifest.status)).collect();
                @let absent: Vec<_> = run.brief.not_reached.iter().filter(|object| is_wanted(object) && wanted.status.is_none()).collect();
                tbody {
                    @for (index, manifest) in manifests.iter().enumerate() {
                        tr {
                            @if index == 0 {
                                th.run scope="rowgroup" rowspan=(2 * manifests.len() + absent.len()) {
                                    (times.at(run.brief.started_at))
                                    small { a.id href=(run_link(handler, &run.brief.run_id)) { (run.brief.run_id) } }
                                    @if let Some(millis) = millis(run) { small { "took " (duration(millis)) } }
                                }
                            }
                            (cells(manifest, run.catch_up, times))
                        }
                        tr.more { td colspan="6" { (explanation(manifest, times)) } }
                    }
                    @for object in absent {
                        tr.absent {
                            td.lead { span.object { (object) } } td colspan="4" {}
                            td.corner { @if is_under_way(run, times.now) { (badge("waiting")) } @else { span.badge { "not reached" } } }
                        }
                    }
                }
            }
        }
    }
}

fn cells(manifest: &Manifest, catch_up: bool, times: &Times) -> Markup {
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
            @if catch_up { " " span.tag title="Longer than the schedule's gap: an earlier run failed or never started" { "catch-up" } }
        }
        td.count data-label="Read" { (number(manifest.received)) }
        td.count data-label="Stored" { (number(manifest.stored)) }
        td.count data-label="Rejected" {
            @if manifest.rejected > 0 { span.refused { (number(manifest.rejected)) " by the Loader" } " " }
            @if manifest.rejected_local > 0 { span { (number(manifest.rejected_local)) " locally" } }
            @if manifest.rejected == 0 && manifest.rejected_local == 0 { span.quiet { "0" } }
        }
        td.outcome.corner.whole[manifest.error.is_some()] {
            (badge(manifest.status.as_str()))
            @if let Some(error) = &manifest.error { p.fault { (prose(&crate::history::shortened(error, 2000))) } }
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
        ("−", manifest.rejected_local, "Rejected locally", "dropped by a rule, or not mappable"),
        ("−", manifest.rejected, "Rejected by the Loader", "tried again in each run"),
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
                @for reason in manifest.reasons.iter().take(50) {
                    li {
                        strong { (number(reason.count)) " " (kind(reason.kind)) } " " code { (reason.code) }
                        @if let Some(since) = reason.since { span.quiet { " since " (times.at(since)) } }
                        @if !reason.keys.is_empty() { small.id { (reason.keys[..reason.keys.len().min(20)].join(", ")) } }
                    }
                }
                @if manifest.reasons.len() > 50 { li.quiet { "The export has all " (number(manifest.reasons.len())) " reasons." } }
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
