//! A handler's first page: findings, charts, the reconciliation and the latest runs.

use axum::response::Response;
use duebridge_config::Status;
use duebridge_http_server::Paging;
use maud::{Markup, html};

use super::handler::{self, path, run_link};
use super::parts::empty;
use super::reconciliation::reconciliation;
use super::visit::Visit;
use super::words::{Times, prose};
use super::{charts, cures, deploy, requests, runs};
use crate::error::Result;
use crate::{Finding, FindingCode, Handler, RunFilter, Severity};

const CHARTED: u32 = 30;
const LISTED: usize = 3;

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let (id, times) = (&handler.record.id, handler::times(visit, &handler));
    let runs = visit.app.runs.list(&visit.actor, id, &RunFilter::default(), &Paging::first(CHARTED))?.items;
    let reconciliation = visit.app.runs.reconciliation(&visit.actor, id)?;
    let agent = visit.app.requests.agent(&visit.actor, id)?;
    let undeployed = matches!(handler.status(), Status::Draft | Status::Provisioning);
    let content = html! {
        .stack #health data-live {
            @if undeployed { (deploy::steps(visit, &handler)) }
            @if agent.is_some() { (requests::agent_line(agent.as_ref(), &times)) }
            @if !handler.findings.is_empty() {
                section.card {
                    h2 { "Findings" }
                    ul.findings { @for finding in &handler.findings { (self::finding(visit, &handler, finding, &times)) } }
                }
            } @else if !runs.is_empty() {
                p.notice.good { "No findings. Nothing needs your attention." }
            }
            @if !runs.is_empty() {
                .pair { (charts::rows(&runs, &times)) (charts::durations(&runs, &times)) }
                (self::reconciliation(&handler, reconciliation.as_ref(), &times))
                section.card {
                    header { h2 { "Latest runs" } a href={ (path(&handler)) "/runs" } { "All runs" } }
                    (runs::table(&handler, &runs[..runs.len().min(LISTED)], &RunFilter::default(), &times))
                }
            } @else if !undeployed {
                .card { (empty("No run yet", "The first run reads everything. It appears here as soon as it starts.")) }
            }
        }
    };
    Ok(handler::page(
        visit,
        &handler,
        runs::is_busy(&runs, visit.now) || handler.status() == Status::Provisioning,
        &content,
    ))
}

pub(super) fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Info => "info",
    }
}

fn title(code: FindingCode) -> &'static str {
    match code {
        FindingCode::AgentSilent => "The agent is silent",
        FindingCode::AgentTrouble => "The agent is in trouble",
        FindingCode::SettingsIgnored => "The agent is too old for some settings",
        FindingCode::FieldsIgnored => "The collector is newer than this server",
        FindingCode::RunFailed => "A run failed",
        FindingCode::RunStuck => "A run is stuck",
        FindingCode::RunOverdue => "A run is overdue",
        FindingCode::ReconciliationDifference => "SAP and the Loader differ",
        FindingCode::OverstatedAtLoader => "Outdated rows can be dunned",
        FindingCode::CompanyCodeEmpty => "A company code matches nothing",
        FindingCode::ClockAhead => "The collector's clock is ahead",
        FindingCode::StateReplaced => "Another state has been at work",
        FindingCode::CountsDoNotAddUp => "Counts do not add up",
        FindingCode::MassRemovalHeld => "A mass removal is held",
        FindingCode::ObjectNotReached => "Objects were not reached",
        FindingCode::NothingReceived => "Nothing came from SAP",
        FindingCode::LoaderRejections => "The Loader refused rows",
        FindingCode::LocalRejections => "Rows could not be mapped",
        FindingCode::HeldTooLong => "Rows have waited too long",
        FindingCode::ReconciliationStale => "The reconciliation is out of date",
        FindingCode::CatchUpWindow => "A run caught up",
    }
}

fn finding(visit: &Visit, handler: &Handler, finding: &Finding, times: &Times) -> Markup {
    html! {
        li class={ "finding " (severity(finding.severity)) } {
            header {
                h3 { span.hidden { (severity(finding.severity)) ": " } (title(finding.code)) }
                span.facts {
                    code { (finding.code.name()) }
                    span { "since " (times.at(finding.since)) }
                    @if let Some(run_id) = &finding.run_id { a href=(run_link(handler, run_id)) { "Open the run" } }
                }
            }
            p { (prose(&finding.message)) }
            p.quiet { strong { "Next step: " } (prose(&finding.next_step)) }
            (cures::buttons(visit, handler, finding))
        }
    }
}
