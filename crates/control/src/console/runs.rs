//! A handler's runs, with their filters.

use axum::response::Response;
use duebridge_config::{Invalid, from_value};
use duebridge_control_api::RunStatus;
use jiff::Timestamp;
use jiff::civil::Date;
use maud::html;

use super::handler;
use super::parts::{empty, filter, pager};
use super::run_table::{is_busy, table};
use super::visit::Visit;
use crate::error::Result;
use crate::{Handler, RunFilter};

const PAGE: u32 = 15;

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let (wanted, times) = (wanted(visit, &handler)?, handler::times(visit, &handler));
    let (id, paging) = (&handler.record.id, visit.paging(PAGE));
    // The link of a folded stretch names its two ends.
    let stretch = visit.given("since").zip(visit.given("until"));
    let runs = match stretch {
        Some(_) => visit.app.runs.list(&visit.actor, id, &wanted, &paging)?,
        None => visit.app.runs.folded(&visit.actor, id, &wanted, &paging)?,
    };
    // An object that is no longer configured still has its runs.
    let former = wanted.object.iter().filter(|object| !handler.record.objects.contains(object));
    let statuses = [RunStatus::Delivered, RunStatus::Failed, RunStatus::Running].map(RunStatus::as_str);
    let content = html! {
        form.filters action=(visit.path()) data-filter {
            (filter(visit, "object", "Object", handler.record.objects.iter().chain(former).map(String::as_str)))
            (filter(visit, "status", "Status", statuses))
            @for (name, label) in [("from", "From"), ("to", "To")] {
                .field { label for=(name) { (label) } input id=(name) name=(name) type="date" value=(visit.field(name)); }
            }
            .field.grow { label for="run" { "Run id" } input #run type="search" name="run" value=(visit.field("run")) autocomplete="off"; }
            button.unscripted { "Filter" }
            @if let Some((since, until)) = &stretch {
                input type="hidden" name="since" value=(since);
                input type="hidden" name="until" value=(until);
            }
            // As buttons of this form, they send the filters as they are at the click.
            button formaction={ (visit.path()) ".xlsx" } { "Export to Excel" }
            button formaction={ (visit.path()) ".csv" } { "Export CSV" }
        }
        @if stretch.is_some() {
            p.notice { "These are the runs of one stretch, each by itself. " a href=(visit.path()) { "Show all runs" } }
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
            .map_err(|_| Invalid::at("", "From and To must be dates such as 2026-03-31"))
    };
    let time = |name: &str| {
        visit
            .given(name)
            .map(|text| text.parse::<Timestamp>())
            .transpose()
            .map_err(|_| Invalid::at("", "this link is damaged"))
    };
    Ok(RunFilter {
        object: visit.given("object"),
        status: visit
            .given("status")
            .map(|status| from_value(status.into()))
            .transpose()
            .map_err(|_| Invalid::at("", "choose a status from the list"))?,
        run_id: visit.given("run"),
        since: start_of("from", 0)?.max(time("since")?),
        until: start_of("to", 1)?.into_iter().chain(time("until")?).min(),
    })
}
