//! The frame around every page.

use axum::response::{Html, IntoResponse, Response};
use duebridge_http_server::Problem;
use maud::{DOCTYPE, Markup, html};

use super::assets;
use super::form_words::in_form_words;
use super::visit::Visit;
use super::words::sentence;

/// What a redirect's `done` may announce. A link cannot make the console say anything else.
const DONE: &[(&str, &str)] = &[
    ("created", "The draft is created."),
    ("saved", "The settings are saved."),
    ("moved", "The settings are saved. Runs fail until the collector has accepted the move."),
    ("imported", "The file is imported as a draft. Check its settings before you deploy it."),
    ("deleted", "The draft is deleted."),
    ("retired", "The handler is retired, and its tokens are revoked."),
    ("paused", "The handler is paused."),
    ("active", "Resumed. The next run catches up."),
    ("revoked", "The token is revoked, and its sessions have ended."),
    ("version", "The variant is saved. Choose it in a handler's settings."),
    ("staged", "The version is staged. No handler uses it yet."),
    ("same", "The text is that of the live or the staged version, so none was added."),
    ("give", "The handler uses the staged version from its next run."),
    ("take_back", "The handler uses the live version from its next run."),
    ("promote", "The version is live. Handlers that are not pinned use it from their next run."),
    ("discard", "The staged version is discarded."),
    (
        "roll_back",
        "The earlier version is live again. A run on each handler sends the rows that change back.",
    ),
];

pub(super) fn logo() -> Markup {
    html! { img src=(assets::address("icon.svg")) alt="" width="22" height="22"; }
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
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("console.css"));
                script src=(assets::address("console.js")) {}
                @if busy { noscript { meta http-equiv="refresh" content="20"; } }
            }
            body data-busy[busy] { (body) }
        }
    };
    Html(page.into_string()).into_response()
}

pub(super) fn page(visit: &Visit, title: &str, busy: bool, content: &Markup) -> Response {
    let sections = [("/", "Handlers"), ("/variants", "Variants"), ("/tokens", "Tokens"), ("/audit", "Audit")];
    let sections = &sections[..if visit.actor.scope.is_some() { 2 } else { sections.len() }];
    let section = match visit.path().split('/').nth(1) {
        Some("variants" | "new-variant") => "/variants",
        Some("tokens") => "/tokens",
        Some("audit") => "/audit",
        _ => "/",
    };
    let body = html! {
        header.top {
            a.skip href="#main" { "Skip to content" }
            a.brand href="/" { (logo()) "Duebridge" }
            nav aria-label="Sections" {
                @for &(path, name) in sections { a href=(path) aria-current=[(path == section).then_some("true")] { (name) } }
                a href="/api/docs" { "API" }
            }
            form.account method="post" action="/sign-out" {
                (visit.csrf())
                span.who { (visit.actor.name) " · " (visit.actor.role)
                    @if let Some(scope) = &visit.actor.scope { " of " (scope.projects.join(", ")) }
                }
                button.plain.scripted #theme type="button" aria-label="Switch between light and dark" { span.moon {} }
                button.plain { "Sign out" }
            }
        }
        main #main tabindex="-1" data-posted[visit.is_post()] {
            .alerts {
                p.notice.warning #offline role="status" hidden { "The server does not answer. What you see may be out of date." }
                p.notice.warning #ended role="status" hidden {
                    "Your session has ended, so this page is no longer updated. "
                    a href="/sign-in" target="_blank" { "Sign in, in a new tab" } ", to keep what you have typed here."
                }
                p.notice #waiting role="status" hidden { "There is news. It appears once no text is selected and no question is open." }
                p.notice #said role="alert" hidden {}
            }
            @if let Some((_, text)) = DONE.iter().find(|(key, _)| *key == visit.field("done")) {
                p.notice.good #done role="status" data-outcome { (text) }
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
    // The API's advice names its own routes and commands.
    let detail = ["; GET /api", "; `duebridge "]
        .iter()
        .fold(problem.detail(), |detail, advice| detail.split(advice).next().unwrap_or(detail));
    let content = html! {
        .empty { h1 { (title) } p data-outcome { (sentence(&in_form_words(detail))) } a.button href="/" { "Go to the overview" } }
    };
    let page = match visit {
        Some(visit) => page(visit, title, false, &content),
        None => document(title, false, &html! { main.gate { (content) } }),
    };
    (problem.status(), page).into_response()
}
