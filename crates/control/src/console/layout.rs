//! The frame around every page, its assets, and the parts that pages share.

use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use duebridge_web::Problem;
use maud::{DOCTYPE, Markup, html};
use ring::digest::{SHA256, digest};

use super::visit::{Request, Visit};
use super::words::sentence;
use crate::error::{Error, Result};

const STYLE: &str = concat!(include_str!("assets/base.css"), include_str!("assets/pages.css"));
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Part of each asset's address, so that a browser may keep it for good.
static FINGERPRINT: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&digest(&SHA256, ASSETS.map(|asset| asset.2).concat().as_bytes()).as_ref()[..6])
});

/// What a redirect's `done` may announce. A link cannot make the console say anything else.
const DONE: [(&str, &str); 7] = [
    ("created", "The draft is created."),
    ("saved", "The settings are saved."),
    ("paused", "Paused. No run starts until somebody resumes it."),
    ("active", "Resumed. The next run catches up."),
    ("revoked", "The token is revoked, and its sessions have ended."),
    ("version", "The new version is saved. Handlers that follow the newest use it from their next run."),
    ("same", "The text is that of the newest version, so none was added."),
];

pub(super) fn asset(request: &Request) -> Result<Response> {
    let found = ASSETS.iter().find(|asset| asset.0 == request.subject);
    let (_, kind, text) = *found.ok_or_else(|| Error::NotFound("there is no such file".into()))?;
    let keep =
        if request.field("v") == *FINGERPRINT { "public, max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, keep)], text).into_response())
}

fn asset_address(name: &str) -> String {
    format!("/assets/{name}?v={}", *FINGERPRINT)
}

pub(super) fn logo() -> Markup {
    html! { img src=(asset_address("icon.svg")) alt="" width="22" height="22"; }
}

/// A `busy` page shows something under way, and is renewed more often.
pub(super) fn document(title: &str, busy: bool, body: &Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Duebridge" }
                link rel="icon" href=(asset_address("icon.svg"));
                link rel="stylesheet" href=(asset_address("console.css"));
                script src=(asset_address("console.js")) {}
                @if busy { noscript { meta http-equiv="refresh" content="20"; } }
            }
            body data-busy[busy] { (body) }
        }
    };
    Html(page.into_string()).into_response()
}

pub(super) fn page(visit: &Visit, title: &str, busy: bool, content: &Markup) -> Response {
    let sections = [("/", "Handlers"), ("/variants", "Variants"), ("/tokens", "Tokens")];
    let section = match visit.path().split('/').nth(1) {
        Some("variants" | "new-variant") => "/variants",
        Some("tokens") => "/tokens",
        _ => "/",
    };
    let body = html! {
        header.top {
            a.skip href="#main" { "Skip to content" }
            a.brand href="/" { (logo()) "Duebridge" }
            nav aria-label="Sections" {
                @for (path, name) in sections { a href=(path) aria-current=[(path == section).then_some("true")] { (name) } }
                a href="/api/docs" { "API" }
            }
            form.account method="post" action="/sign-out" {
                (visit.csrf())
                span.who { (visit.actor.name) " · " (visit.actor.role) }
                button.plain.scripted #theme type="button" aria-label="Switch between light and dark" { span.moon {} }
                button.plain { "Sign out" }
            }
        }
        main #main tabindex="-1" {
            p.notice.warning #offline role="status" hidden { "The server does not answer. What you see may be out of date." }
            @if let Some((_, text)) = DONE.iter().find(|(key, _)| *key == visit.field("done")) {
                p.notice.good #done role="status" { (text) }
            }
            (content)
        }
    };
    document(title, busy, &body)
}

pub(super) fn refusal(visit: Option<&Visit>, problem: &Problem) -> Response {
    let title = match problem.status().as_u16() {
        403 => "Not allowed",
        404 => "Not found",
        500.. => "The server is in trouble",
        _ => "That did not work",
    };
    // The API's advice names its own routes.
    let detail = problem.detail().split("; GET /api").next().unwrap_or_default();
    let content = html! {
        .empty { h1 { (title) } p { (sentence(detail)) } a.button href="/" { "Go to the overview" } }
    };
    let page = match visit {
        Some(visit) => page(visit, title, false, &content),
        None => document(title, false, &html! { main.gate { (content) } }),
    };
    (problem.status(), page).into_response()
}

/// Each of `tabs` is what follows `base` in the address, and a name.
pub(super) fn tabs(visit: &Visit, base: &str, query: &str, tabs: &[(&str, &str)]) -> Markup {
    html! {
        nav.tabs aria-label="Pages" {
            @for (suffix, name) in tabs {
                @let path = format!("{base}{suffix}");
                a href={ (path) (query) } aria-current=[(path == visit.path()).then_some("page")] { (name) }
            }
        }
    }
}

pub(super) fn table_head(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th scope="col" { (name) } } } } }
}

pub(super) fn empty(title: &str, text: &str) -> Markup {
    html! { .empty { h2 { (title) } p { (text) } } }
}

/// A word with a colour and a shape, so that colour alone never carries the meaning.
pub(super) fn badge(state: &str) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub(super) fn options<'a>(chosen: &str, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { @for (value, name) in choices { option value=(value) selected[value == chosen] { (name) } } }
}

/// A labelled list in a filter bar, whose first choice is no filter.
pub(super) fn filter<'a>(
    visit: &Visit,
    name: &str,
    label: &str,
    values: impl IntoIterator<Item = &'a str>,
) -> Markup {
    let choices = [("", "All")].into_iter().chain(values.into_iter().map(|value| (value, value)));
    html! { .field { label for=(name) { (label) } select id=(name) name=(name) { (options(visit.field(name), choices)) } } }
}

pub(super) fn pager(visit: &Visit, next: Option<&str>) -> Markup {
    html! {
        p.pager {
            @if visit.given("cursor").is_some() { a.button href=(visit.link(visit.path(), "cursor", "")) { "Newest" } }
            @if let Some(next) = next { a.button rel="next" href=(visit.link(visit.path(), "cursor", next)) { "Older" } }
        }
    }
}

/// Text to paste elsewhere.
pub(super) fn copyable(text: &str) -> Markup {
    html! { .copyable { pre { (text) } button.scripted type="button" data-copy { "Copy" } } }
}

/// A button that asks once more before it posts.
pub(super) fn confirm(
    visit: &Visit,
    label: &str,
    question: &str,
    action: &str,
    field: (&str, &str),
) -> Markup {
    html! {
        details.confirm {
            summary.button { (label) }
            form.card method="post" action=(action) {
                (visit.csrf())
                p { (question) }
                button.danger name=(field.0) value=(field.1) { (label) " now" }
            }
        }
    }
}
