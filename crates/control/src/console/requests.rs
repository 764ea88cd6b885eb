//! Asking a handler's agent for something, and the list of what was asked.

use std::collections::BTreeMap;

use axum::response::Response;
use duebridge_config::{Invalid, Status};
use duebridge_control_api::{MoveKind, Order, RequestKind, RequestStatus};
use maud::{Markup, html};

use super::handler::{self, path};
use super::parts::{badge, empty, options, pager, table_head};
use super::request_result::{self, request_link, summary, title};
use super::visit::{Visit, go_to, once, refused_if};
use super::words::{Times, sentence};
use crate::error::{Error, Result};
use crate::{AgentStatus, Handler, HandlerRequest};

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    match visit.given("request") {
        Some(id) => request_result::page(visit, &handler, &id),
        None => page(visit, &handler, None),
    }
}

pub(super) fn ask(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let asked = order(visit).and_then(|order| {
        visit.app.requests.ask_once(&visit.actor, &handler.record.id, order, &visit.seed()?)
    });
    let fault = match asked {
        Ok(request) => return Ok(go_to(&request_link(&handler.record.id, &request.id))),
        Err(Error::Invalid(invalid)) => match invalid.errors.first() {
            Some(fault) if fault.field == "debtor" => format!("the debtor {}", fault.message),
            _ => invalid.to_string(),
        },
        Err(error @ Error::Conflict { .. }) => error.to_string(),
        Err(error) => return Err(error),
    };
    Ok(refused_if(true, page(visit, &handler, Some(&fault))?))
}

/// An erasure is only ever asked for from the page that shows what it would take away.
fn order(visit: &Visit) -> Result<Order> {
    if let Some(id) = visit.given("erase_after") {
        let seen = visit.app.requests.get(&visit.actor, &visit.subject, &id)?;
        return match request_result::may_erase_after(&seen, visit.now) {
            true => Ok(Order { dry_run: false, ..seen.order }),
            false => {
                Err(Invalid::at("", "what you saw is out of date; look again at what is still open").into())
            }
        };
    }
    let kind: RequestKind = duebridge_config::from_value(visit.field("kind").into())?;
    let moved: Option<MoveKind> = duebridge_config::from_value(visit.given("moved").into())?;
    if kind == RequestKind::ConfirmMove
        && visit.field("revision") != handler::load(visit)?.revision().to_string()
    {
        return Err(Invalid::at(
            "",
            "the settings have changed since you saw them; check the addresses again",
        )
        .into());
    }
    let (debtor, object) = (visit.given("debtor"), visit.given("object"));
    // The consent covers the counts that the page showed, whatever has been reported since.
    let at_most = (kind == RequestKind::AllowMassRemoval)
        .then(|| serde_json::from_str(visit.field("at_most")).unwrap_or_default());
    Ok(Order {
        kind,
        debtor,
        dry_run: kind == RequestKind::Erase,
        object,
        moved,
        variant_version: None,
        at_most,
    })
}

fn page(visit: &Visit, handler: &Handler, fault: Option<&str>) -> Result<Response> {
    let (id, times) = (&handler.record.id, handler::times(visit, handler));
    let requests = visit.app.requests.list(&visit.actor, id, &visit.paging(25))?;
    let agent = visit.app.requests.agent(&visit.actor, id)?;
    let held = visit.app.requests.held_removals(&visit.actor, id)?;
    let content = html! {
        .stack {
            @if let Some(fault) = fault { p.notice.error role="alert" { "Nothing was asked for. " (sentence(fault)) } }
            @if handler.status() != Status::Retired { #agent data-live { (agent_line(agent.as_ref(), &times)) } }
            @if handler::is_editable(visit, handler) { (form(visit, handler, agent.as_ref(), &held)) }
            #requests data-live {
                section.card {
                    h2 { "Asked so far" }
                    @if requests.items.is_empty() {
                        (empty("No request yet", "Each one appears here with who asked, and what came of it."))
                    } @else { (table(id, &requests.items, &times)) }
                }
                (pager(visit, requests.next.as_deref()))
            }
        }
    };
    Ok(handler::page(visit, handler, requests.items.iter().any(|it| it.status.is_open()), &content))
}

/// What the agent last said of itself, in one line.
pub(super) fn agent_line(agent: Option<&AgentStatus>, times: &Times) -> Markup {
    html! {
        @match agent {
            None => p.notice.warning {
                "No agent has called yet. Requests need one of release 0.2.0 or later, and expire after an hour."
            },
            Some(agent) => p.facts {
                @let said = &agent.heartbeat;
                @if agent.is_silent(times.now) { span.badge.failed { "agent silent" } }
                @else if said.problem.is_some() { span.badge.failed { "agent in trouble" } }
                @else if said.ready { span.badge.active { "agent ready" } }
                @else { span.badge.running { "agent busy" } }
                span { "Last heard " (times.relative(agent.seen_at)) }
                span { "Release " (said.version) }
                @if let Some(at) = said.retry_at { span { "Tries the failed run again at " (times.at(at)) } }
            },
        }
    }
}

fn form(
    visit: &Visit,
    handler: &Handler,
    agent: Option<&AgentStatus>,
    held: &BTreeMap<String, u64>,
) -> Markup {
    use RequestKind::{
        AllowMassRemoval, Check, ConfirmMove, Erase, Preview, Reconcile, Refresh, Resend, Run,
    };
    let record = &handler.record;
    let debtor = |kind: RequestKind| {
        let typed = if visit.field("kind") == kind.as_str() { visit.field("debtor") } else { "" };
        html! {
            input name="debtor" value=(typed) required autocomplete="off" placeholder="Debtor's number"
                aria-label={ "Debtor to " (kind.as_str()) };
        }
    };
    let objects = [("", "All objects")].into_iter().chain(record.objects.iter().map(|it| (&**it, &**it)));
    let objects = html! { select name="object" aria-label="Object to send again" { (options("", objects)) } };
    let moves = [("", "Kind of move"), ("keep", "The same system"), ("resend", "Another system")];
    let moves = html! {
        input type="hidden" name="revision" value=(handler.revision());
        select name="moved" required aria-label="Kind of move" { (options("", moves)) }
    };
    let consent = html! {
        input type="hidden" name="at_most" value=(serde_json::json!(held).to_string());
        label.consent { input type="checkbox" required; "They are gone from SAP" }
    };
    let counts: Vec<String> = held.iter().map(|(name, count)| format!("{count} of {name}")).collect();
    let counts = if counts.is_empty() { "none".to_owned() } else { counts.join(", ") };
    let removal = format!("Asks SAP once more, and sends no more deletes than are held now: {counts}.");
    let addresses =
        format!("Accepts SAP at {} and the Loader at {}.", record.sap.base_url, record.delivery.url);
    let none = || html! {};
    let rows = [
        (Run, "Run now", "Reads what has changed in SAP, and delivers it.", none()),
        (Reconcile, "Reconcile", "A run that also compares every open item with SAP.", none()),
        (Check, "Check", "Tries the secrets, SAP's services and the Loader. It sends no row.", none()),
        (Preview, "Preview", "Counts and sums what a run would send. It sends nothing.", none()),
        (Refresh, "Refresh", "Reads one debtor from SAP now, and sends the differences.", debtor(Refresh)),
        (Resend, "Send again", "Sends every row again, as after a restore of the Loader.", objects),
        (
            Erase,
            "Erase…",
            "Shows what a debtor still has open. The next step deletes them for good.",
            debtor(Erase),
        ),
        (AllowMassRemoval, "Allow removal", removal.as_str(), consent),
        (ConfirmMove, "Confirm move", &addresses, moves),
    ];
    let is_refused = |kind: RequestKind| {
        kind.is_guarded()
            && agent.is_some_and(|it| !it.heartbeat.allowed_requests.contains(&kind.to_string()))
    };
    html! {
        section.card {
            h2 { "Ask the agent" }
            .asks { @for (kind, label, about, fields) in rows {
                form id=(kind.as_str()) method="post" action={ (path(handler)) "/requests" } data-guard[matches!(kind, Refresh | Erase)] {
                    (visit.csrf()) (once())
                    p {
                        (about)
                        @if is_refused(kind) { small { "The customer has not allowed this, so the agent declines it." } }
                    }
                    .buttons { (fields) button name="kind" value=(kind.as_str()) { (label) } }
                }
            } }
        }
    }
}

fn table(handler: &str, requests: &[HandlerRequest], times: &Times) -> Markup {
    html! {
        table.stacked {
            (table_head(&["Request", "Status", "Asked", "Result"]))
            tbody { @for request in requests { tr {
                th.lead.tight scope="row" { a href=(request_link(handler, &request.id)) data-step { (title(&request.order)) } }
                td.corner { (badge(request.status.as_str())) }
                td.tight.whole { (times.at(request.requested_at)) small { "by " (request.requested_by) } }
                td.whole.outcome-text.fault[request.status == RequestStatus::Failed] { (summary(request)) }
            } } }
        }
    }
}
