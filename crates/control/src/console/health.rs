//! A handler's first page: findings, charts, the reconciliation and the latest runs.

use axum::response::Response;
use duebridge_config::Status;
use duebridge_http_server::Paging;
use maud::html;

use super::handler::{self, path};
use super::parts::empty;
use super::reconciliation::reconciliation;
use super::visit::Visit;
use super::{charts, deploy, findings, requests, run_table};
use crate::RunFilter;
use crate::error::Result;

const CHARTED: usize = 30;
const LISTED: u32 = 3;

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let (id, times) = (&handler.record.id, handler::times(visit, &handler));
    let runs = visit.app.runs.folded(&visit.actor, id, &RunFilter::default(), &Paging::first(LISTED))?.items;
    let charted = visit.app.runs.latest(&visit.actor, id, CHARTED)?;
    let reconciliation = visit.app.runs.reconciliation(&visit.actor, id)?;
    let agent = visit.app.requests.agent(&visit.actor, id)?;
    let undeployed = matches!(handler.status(), Status::Draft | Status::Provisioning);
    let content = html! {
        .stack #health data-live {
            @if undeployed { (deploy::steps(visit, &handler)) }
            @if agent.is_some() && handler.status() != Status::Retired { (requests::agent_line(agent.as_ref(), &times)) }
            @if !handler.findings.is_empty() {
                section.card {
                    h2 { "Findings" }
                    ul.findings { @for trouble in findings::troubles(&handler) { (findings::item(visit, &handler, &trouble, &times)) } }
                }
            } @else if !runs.is_empty() && handler.status() == Status::Active {
                p.notice.good { "No findings. Nothing needs your attention." }
            }
            @if !runs.is_empty() {
                .pair { (charts::rows(&charted, &times)) (charts::durations(&charted, &times)) }
                @if !handler.record.is_hub { (self::reconciliation(&handler, reconciliation.as_ref(), &times)) }
                section.card {
                    header { h2 { "Latest runs" } a href={ (path(&handler)) "/runs" } { "All runs" } }
                    (run_table::table(&handler, &runs, &RunFilter::default(), &times))
                }
            } @else if !undeployed && handler.status() != Status::Retired {
                @let first = match handler.record.is_hub {
                    true => "Each of the hub's publications appears here as a run.",
                    false => "The first run reads everything. It appears here as soon as it starts.",
                };
                .card { (empty("No run yet", first)) }
            }
        }
    };
    Ok(handler::page(
        visit,
        &handler,
        run_table::is_busy(&runs, visit.now) || handler.status() == Status::Provisioning,
        &content,
    ))
}
