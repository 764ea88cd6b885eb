//! Issuing and revoking tokens: all of them, or one handler's.

use axum::response::Response;
use duebridge_config::Invalid;
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::handler::{self, path};
use super::layout;
use super::parts::{badge, confirm, copyable, empty, options, table_head};
use super::visit::{Visit, address, go_to, once, refused_if};
use super::words::{Times, sentence};
use crate::app::find_token;
use crate::error::{Error, Result};
use crate::{Handler, IssuedToken, NewToken, Role, Token};

pub(super) const PIPELINE_VARIABLE: &str = "DUEBRIDGE_PIPELINE_TOKEN";
const LIFETIMES: [(&str, &str); 5] =
    [("", "Never"), ("1", "In a day"), ("30", "In 30 days"), ("90", "In 90 days"), ("365", "In a year")];

pub(super) fn show(visit: &Visit) -> Result<Response> {
    page(visit, handler::load_if_named(visit)?.as_ref(), &html! {}, false)
}

pub(super) fn change(visit: &Visit) -> Result<Response> {
    let handler = handler::load_if_named(visit)?;
    if let Some(id) = visit.given("revoke") {
        visit.app.tokens.revoke(&visit.actor, &id)?;
        return Ok(go_to(&address(visit.path(), [("done", "revoked")])));
    }
    match issue(visit, handler.as_ref()) {
        Ok(issued) => page(visit, handler.as_ref(), &reveal(&issued, handler.as_ref()), false),
        Err(Error::Invalid(invalid)) => {
            let notice = html! { p.notice.error role="alert" { "No token was issued." @for fault in &invalid.errors { " " (sentence(&format!("{} {}", subject(&fault.field), fault.message))) } } };
            page(visit, handler.as_ref(), &notice, true)
        }
        Err(error) => Err(error),
    }
}

/// What the form calls a field of a token.
fn subject(field: &str) -> &'static str {
    match field {
        "name" => "the name",
        "projects" => "each project",
        "days" | "expires_at" => "the end",
        _ => "the role",
    }
}

fn issue(visit: &Visit, handler: Option<&Handler>) -> Result<IssuedToken> {
    let role: Role =
        visit.field("role").parse().map_err(|_| Invalid::at("role", "must be one of the list"))?;
    let days = visit.given("days").map(|days| days.parse::<u16>()).transpose();
    let days = days.map_err(|_| Invalid::at("days", "must be a number of days"))?;
    let expires_at = days.map(|days| visit.now + SignedDuration::from_hours(24 * i64::from(days)));
    let new = NewToken::new(role, handler.map(|handler| handler.record.id.as_str()));
    let projects =
        visit.given("projects").map(|all| all.split(',').map(|project| project.trim().to_owned()).collect());
    visit.app.tokens.issue_from(
        &visit.actor,
        NewToken { name: visit.given("name"), expires_at, projects, ..new },
        &visit.seed()?,
    )
}

fn reveal(IssuedToken { secret, token }: &IssuedToken, handler: Option<&Handler>) -> Markup {
    html! {
        section.card.reveal #issued {
            h2 { "Your new " (token.role) " token" }
            .padded {
                p { "Copy it now. It is not stored, and will not be shown again." }
                (copyable(secret))
                @if let Some(handler) = handler {
                    p {
                        @if token.role == Role::Pipeline { "It belongs in " code { (PIPELINE_VARIABLE) } ". " }
                        @else { "It belongs in the control plane's secret, as " code { "{\"token\": \"…\"}" } ". " }
                        a href={ (path(handler)) "/deploy" } { "Back to the steps" }
                    }
                }
            }
        }
    }
}

fn page(visit: &Visit, handler: Option<&Handler>, notice: &Markup, refused: bool) -> Result<Response> {
    let mut tokens =
        visit.app.tokens.list(&visit.actor, handler.map(|handler| handler.record.id.as_str()))?;
    tokens.sort_by_key(|token| (!token.is_valid(visit.now), token.role.is_bound()));
    let roles = if handler.is_some() { ["pipeline", "collector"] } else { ["viewer", "employee"] };
    let times = handler
        .map_or(Times { now: visit.now, zone: TimeZone::UTC }, |handler| handler::times(visit, handler));
    let typed =
        |name| if refused && find_token(visit.field(name)).is_none() { visit.field(name) } else { "" };
    let content = html! {
        (notice)
        @if handler.map_or(visit.may_edit(), |handler| handler::is_editable(visit, handler)) {
            form.filters method="post" action=(visit.path()) {
                (visit.csrf()) (once())
                .field.grow { label for="name" { "Name" } input #name name="name" value=(typed("name")) maxlength="100" placeholder="Whose it is, as events will show it" autocomplete="off"; }
                .field { label for="role" { "Role" } select #role name="role" { (options(typed("role"), roles.map(|role| (role, role)))) } }
                @if handler.is_none() {
                    .field.grow { label for="projects" { "Projects" } input #projects name="projects" value=(typed("projects")) placeholder="All, or some with commas between" autocomplete="off"; }
                }
                .field { label for="days" { "Expires" } select #days name="days" { (options(typed("days"), LIFETIMES)) } }
                button.primary { "Issue token" }
            }
        }
        .card {
            @if tokens.is_empty() {
                (empty("No token yet", "A deployment needs one for its pipeline and one for its collector."))
            } @else {
                table.stacked {
                    (table_head(&["Token", "Role", "Issued", "Ends", "State"]))
                    tbody { @for token in &tokens { (row(visit, token, &times)) } }
                }
            }
        }
    };
    let page = match handler {
        Some(handler) => handler::page(visit, handler, false, &content),
        None => layout::page(
            visit,
            "Tokens",
            false,
            &html! {
                .heading { div { h1 { "Tokens" } p.quiet { "Those of pipelines and collectors are issued on their handler's page. Times are in UTC." } } }
                (content)
            },
        ),
    };
    Ok(refused_if(refused, page))
}

fn row(visit: &Visit, token: &Token, times: &Times) -> Markup {
    let own = token.id == visit.actor.token_id;
    let question = if own {
        "You are signed in with it, and will be signed out."
    } else {
        "Whatever uses it is refused from now on."
    };
    html! {
        tr {
            th.lead scope="row" { (token.name.as_deref().unwrap_or("Unnamed")) @if own { " " span.tag { "yours" } } small.id { (token.id) } }
            td data-label="Role" { (token.role) @if let Some(projects) = &token.projects { small { "only " (projects.join(", ")) } } @if let Some(id) = &token.handler { small { a href={ "/handlers/" (id) } { (id) } } } }
            td data-label="Issued" { (times.at(token.created_at)) small { "by " (token.created_by) } }
            td data-label="Ends" { @if let Some(end) = token.revoked_at.or(token.expires_at) { (times.at(end)) } @else { span.quiet { "Never" } } }
            td.corner { .state {
                @if token.is_valid(visit.now) {
                    (badge("valid"))
                    @if visit.may_edit() { (confirm(visit, "Revoke", question, visit.path(), ("revoke", &token.id))) }
                } @else { (badge(if token.revoked_at.is_some() { "revoked" } else { "expired" })) }
            } }
        }
    }
}
