//! A variant's rollout: the staged version, its previews on each handler, and the steps to live and back.

use axum::response::Response;
use duebridge_control_api::{ObjectCounts, OpenAmounts, Order, RequestKind, RequestResult, RequestStatus};
use duebridge_model::Model;
use maud::{Markup, html};
use serde_json::json;

use super::parts::{badge, confirm, empty, table_head};
use super::request_result::{request_link, unmappable};
use super::variants::{self, diff, reach};
use super::visit::{Visit, address, go_to};
use super::words::{number, sentence};
use crate::error::{Error, Result};
use crate::{AgentStatus, HandlerRequest, Stage, Variant, VariantUser, VariantVersion};

/// A handler that uses the variant, with what is known of the staged version there.
struct Candidate<'a> {
    user: &'a VariantUser,
    agent: Option<AgentStatus>,
    preview: Option<HandlerRequest>,
}

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let live = visit.app.variants.get(&visit.actor, &visit.subject, None)?;
    let (mut busy, mut staged_card) = (false, None);
    if let Some(version) = live.staged() {
        let staged = visit.app.variants.get(&visit.actor, &visit.subject, Some(version.version))?;
        let (requests, actor) = (&visit.app.requests, &visit.actor);
        let mut candidates = Vec::new();
        for user in &live.used_by {
            let preview = requests.preview_of(actor, &user.id, &version.name, version.version)?;
            busy |= preview.as_ref().is_some_and(|request| request.status.is_open());
            candidates.push(Candidate { user, agent: requests.agent(actor, &user.id)?, preview });
        }
        staged_card = Some(self::staged(visit, &live, &staged, &candidates));
    }
    let content = html! {
        .stack #rollout data-live {
            @match staged_card {
                Some(card) => (card),
                None => .card { (empty("Nothing is staged", "Save a change under Model. It reaches no handler until you give or promote it here.")) },
            }
            (self::live(visit, &live)?)
        }
    };
    Ok(variants::page(visit, &live, busy, &content))
}

/// Each button's value is its action, its version and perhaps a handler.
pub(super) fn change(visit: &Visit) -> Result<Response> {
    let mut words = visit.field("step").split(' ');
    let (action, version, handler) =
        (words.next(), words.next().and_then(|it| it.parse().ok()), words.next());
    if action == Some("preview") {
        let variant = visit.app.variants.get(&visit.actor, &visit.subject, None)?;
        for user in variant.used_by.iter().filter(|user| handler.is_none_or(|id| id == user.id)) {
            let order = Order { variant_version: version, ..Order::of(RequestKind::Preview) };
            match visit.app.requests.ask(&visit.actor, &user.id, order) {
                // A draft among them has no agent, and its line goes on saying that it was not previewed.
                Err(Error::Conflict { .. }) if handler.is_none() => {}
                asked => drop(asked?),
            }
        }
        return Ok(go_to(visit.path()));
    }
    let step =
        duebridge_config::from_value(json!({"action": action, "version": version, "handler": handler}))?;
    visit.app.variants.roll_out(&visit.actor, &visit.subject, &step)?;
    Ok(go_to(&address(visit.path(), [("done", action.unwrap_or_default())])))
}

fn button(visit: &Visit, label: &str, step: &str) -> Markup {
    html! { form method="post" action=(visit.path()) { (visit.csrf()) button name="step" value=(step) { (label) } } }
}

fn staged(visit: &Visit, live: &Variant, staged: &Variant, candidates: &[Candidate]) -> Markup {
    let version = staged.this.version;
    let followers = candidates.iter().filter(|it| it.user.variant_version.is_none());
    let is_done = |preview: &HandlerRequest| preview.status == RequestStatus::Done;
    let question = match followers.filter(|it| !it.preview.as_ref().is_some_and(is_done)).count() {
        0 => "Every handler that is not pinned uses it from its next run.".to_owned(),
        untried => format!(
            "Every handler that is not pinned uses it from its next run. No preview has passed on {untried} of them."
        ),
    };
    // What collectors get, without the comments, and with what a changed base brings.
    let [before, after] = [live, staged].map(|it| {
        Model::compile(&it.this.name, &it.resolved).map_or_else(|_| it.resolved.clone(), |model| model.show())
    });
    html! {
        section.card {
            header.steps-head {
                .title { h2 { "Version " (version) } (badge("staged")) span.quiet { "by " (staged.this.created_by) } }
                @if visit.may_edit() { .buttons {
                    @if !live.used_by.is_empty() { (button(visit, "Preview on all", &format!("preview {version}"))) }
                    (confirm(visit, "Discard", "Handlers that were given it return to the live version.", visit.path(), ("step", &format!("discard {version}"))))
                    (confirm(visit, "Promote", &question, visit.path(), ("step", &format!("promote {version}"))))
                } }
            }
            p.padded { span { (reach(live)) } }
            @if !live.used_by.is_empty() { table.stacked.apart {
                (table_head(&["Handler", "Runs on", "Preview", "Open amounts", "Steps"]))
                tbody { @for candidate in candidates { (handler(visit, candidate, &live.this, &staged.this)) } }
            } }
        }
        section.card { h2 { "What changes in the mapping" } (diff(&before, &after)) }
    }
}

fn handler(visit: &Visit, candidate: &Candidate, live: &VariantVersion, staged: &VariantVersion) -> Markup {
    let (user, preview) = (candidate.user, candidate.preview.as_ref());
    let (step, has_it) = (format!("{} {}", staged.version, user.id), staged.given_to.contains(&user.id));
    let result = preview.and_then(|preview| preview.result.as_ref());
    html! {
        tr {
            th.lead scope="row" { a href={ "/handlers/" (user.id) } data-step { (user.name) } small.id { (user.id) }
                @match &candidate.agent {
                    Some(agent) => small { "Release " (agent.heartbeat.version) },
                    None => small { "No agent that takes requests" },
                }
            }
            td.tight data-label="Runs on" { @match user.variant_version {
                Some(pinned) => { "Version " (pinned) small { "pinned" } }
                None if has_it => { "Version " (staged.version) small { "on trial" } }
                None => { "Version " (live.version) }
            } }
            td.whole.outcome-text data-label="Preview" { @match preview {
                None => span.quiet { "Not previewed" },
                Some(preview) => {
                    (badge(preview.status.as_str())) " " a href=(request_link(&user.id, &preview.id)) { "Details" }
                    " " span.quiet { (variants::times(visit).relative(preview.finished_at.unwrap_or(preview.requested_at))) }
                    @if let Some(result) = result { (changes(result)) }
                }
            } }
            td.whole { @for line in result.iter().flat_map(|result| &result.totals) { (total(line)) } }
            td.whole { @if visit.may_edit() { .buttons {
                @if candidate.agent.is_some() { (button(visit, "Preview", &format!("preview {step}"))) }
                @if user.variant_version.is_none() {
                    @if has_it { (button(visit, "Take back", &format!("take_back {step}"))) }
                    @else { (button(visit, "Give", &format!("give {step}"))) }
                }
            } } }
        }
    }
}

/// A preview also brings what has changed in SAP, so a new amount is no cause for worry if it is SAP's.
fn total(OpenAmounts { company_code, currency, loader, after, sap, .. }: &OpenAmounts) -> Markup {
    let after = after.as_ref().unwrap_or(loader).amount;
    html! {
        .total {
            span.quiet { (company_code) ": " }
            @if after != loader.amount { (number(loader.amount)) " → " }
            (number(after)) " " (currency)
            @match sap.as_ref().map(|sap| sap.amount) {
                Some(sap) if sap == after => span.quiet { ", as in SAP" },
                Some(sap) => { ", " span.refused { "SAP has " (number(sap)) } },
                None if after == loader.amount => span.quiet { ", unchanged" },
                None => span.quiet { ", SAP not summed" },
            }
        }
    }
}

fn changes(result: &RequestResult) -> Markup {
    let sum = |count: fn(&ObjectCounts) -> Option<u64>| {
        number(result.objects.iter().filter_map(count).fold(0, u64::saturating_add))
    };
    html! {
        @if !result.objects.is_empty() { small {
            (sum(|it| it.new)) " new, " (sum(|it| it.changed)) " changed, " (sum(|it| it.deleted)) " deleted, "
            (sum(|it| it.held)) " held, " (sum(unmappable)) " not mappable"
        } }
        @if let Some(message) = &result.message { p.fault { (sentence(message)) } }
    }
}

fn live(visit: &Visit, live: &Variant) -> Result<Markup> {
    let version = live.this.version;
    let earlier = live.versions.iter().find(|other| other.stage == Stage::Earlier);
    let base = live.this.base.as_ref();
    let base_now = base.map(|base| visit.app.variants.get(&visit.actor, &base.name, None)).transpose()?;
    let pinned = live.used_by.iter().filter(|user| user.variant_version == Some(version)).count();
    Ok(html! {
        section.card {
            header.steps-head {
                .title { h2 { "Version " (version) } (badge("live")) span.quiet { "by " (live.this.created_by) } }
                @if let Some(earlier) = earlier.filter(|_| visit.may_edit()) {
                    @let question = format!("Handlers that are not pinned use version {} from their next run.", earlier.version);
                    (confirm(visit, "Roll back", &question, visit.path(), ("step", &format!("roll_back {version}"))))
                }
            }
            .padded {
                @match earlier {
                    Some(earlier) => p { "A rollback returns to version " (earlier.version) "." @if pinned > 0 { " It leaves the handlers that are pinned to this one." } },
                    None => p.quiet { "No version was live before it." },
                }
                @if let Some((base, now)) = base.zip(base_now) { p {
                    "It is built on version " (base.version) " of " a href={ "/variants/" (base.name) "/rollout" } { (base.name) } "."
                    @if now.this.version != base.version {
                        " " span.refused { "Version " (now.this.version) " is live there." }
                        @if live.staged().is_none() { " Save this one again under Model to take that over." }
                    }
                } }
            }
        }
    })
}
