//! Pieces of markup that several pages share.

use maud::{Markup, html};

use super::visit::{Visit, once};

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
                (visit.csrf()) (once())
                p { (question) }
                button.danger name=(field.0) value=(field.1) { (label) " now" }
            }
        }
    }
}
