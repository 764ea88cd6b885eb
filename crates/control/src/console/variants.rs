//! Reading variants: their mapping, their versions and who uses them.

use std::time::Duration;

use axum::response::Response;
use duebridge_config::Invalid;
use duebridge_model::Model;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use super::layout;
use super::parts::{badge, empty, pager, table_head, tabs};
use super::visit::Visit;
use super::words::{Times, counted};
use crate::error::Result;
use crate::{Stage, Variant};

pub(super) fn times(visit: &Visit) -> Times {
    Times { now: visit.now, zone: TimeZone::UTC }
}

pub(super) fn list(visit: &Visit) -> Result<Response> {
    let variants = visit.app.variants.list(&visit.actor, &visit.paging(100))?;
    let staged = visit.app.variants.staged(&visit.actor)?;
    let content = html! {
        .heading {
            div { h1 { "Variants" } p.quiet { "A variant says how SAP's fields become the Loader's rows." } }
            @if visit.may_edit() { a.button.primary href="/new-variant" { "New variant" } }
        }
        .card { table.stacked {
            (table_head(&["Variant", "Live version", "Saved", "Objects"]))
            tbody { @for variant in &variants.items {
                tr {
                    th.lead scope="row" { a href={ "/variants/" (variant.name) } data-step { (variant.name) } @if variant.bundled { " " span.tag { "bundled" } } }
                    td data-label="Live version" {
                        (variant.version)
                        @if let Some(staged) = staged.iter().find(|staged| staged.name == variant.name) {
                            small { a href={ "/variants/" (variant.name) "/rollout" } { "version " (staged.version) " is staged" } }
                        }
                    }
                    td data-label="Saved" { (times(visit).relative(variant.created_at)) small { "by " (variant.created_by) } }
                    td.whole.quiet { (variant.objects.join(", ")) }
                }
            } }
        } }
        (pager(visit, variants.next.as_deref()))
    };
    Ok(layout::page(visit, "Variants", false, &content))
}

fn version_in(visit: &Visit, name: &str) -> Result<Option<u32>> {
    let version = visit.given(name).map(|version| version.parse()).transpose();
    Ok(version.map_err(|_| Invalid::at(name, "must be a version's number"))?)
}

/// The version in the address, or the live one.
pub(super) fn load(visit: &Visit) -> Result<Variant> {
    visit.app.variants.get(&visit.actor, &visit.subject, version_in(visit, "version")?)
}

pub(super) fn newest(variant: &Variant) -> u32 {
    variant.versions.first().unwrap_or(&variant.this).version
}

/// Whom a change of this variant reaches once it is promoted.
pub(super) fn reach(variant: &Variant) -> Markup {
    const NAMED: usize = 25;
    let followers: Vec<_> = variant.used_by.iter().filter(|user| user.variant_version.is_none()).collect();
    html! {
        "Promoting a version of " (variant.this.name) " reaches "
        @if followers.is_empty() { "no handler" } @else { (counted(followers.len(), "handler")) ": " }
        @for (index, user) in followers.iter().take(NAMED).enumerate() { @if index > 0 { ", " } (user.name) }
        @if followers.len() > NAMED { " and others" } "."
        @if !variant.extended_by.is_empty() {
            " It also stages a version of each variant that extends it: " (variant.extended_by.join(", ")) "."
        }
    }
}

pub(super) fn page(visit: &Visit, variant: &Variant, busy: bool, content: &Markup) -> Response {
    let this = &variant.this;
    let query = if this.stage == Stage::Live { String::new() } else { format!("?version={}", this.version) };
    let users = format!("Handlers ({})", variant.used_by.len());
    let pages = [
        ("", "Mapping"),
        ("/versions", "Versions"),
        ("/rollout", "Rollout"),
        ("/handlers", &users),
        ("/model", "Model"),
    ];
    let content = html! {
        .heading { div {
            p.crumbs { a href="/variants" { "Variants" } }
            .title { h1 { (this.name) } span.tag { "version " (this.version) } (badge(this.stage.as_str())) }
            p.facts { span { "Saved " (times(visit).relative(this.created_at)) " by " (this.created_by) } }
        } }
        (tabs(visit, &format!("/variants/{}", this.name), &query, &pages))
        (content)
    };
    layout::page(visit, &this.name, busy, &content)
}

pub(super) fn mapping(visit: &Visit) -> Result<Response> {
    let variant = load(visit)?;
    let lines = Model::compile(&format!("{}.toml", variant.this.name), &variant.resolved)
        .map(|model| model.mapping_table());
    let content = html! {
        @match lines {
            Err(error) => .notice.error { "This version no longer compiles." pre { (error) } },
            Ok(lines) => .stack { @for lines in lines.chunk_by(|a, b| a.object == b.object) {
                section.card {
                    header { h2 { (lines[0].object) } span.quiet { (counted(lines.len(), "field")) } }
                    table.mapping.stacked {
                        (table_head(&["SAP field", "Loader field", "Rule"]))
                        tbody { @for line in lines { tr {
                            td.whole.id data-label="From SAP" {
                                @for field in &line.source_fields { div { (field) } }
                                @if line.source_fields.is_empty() { span.quiet { "none" } }
                            }
                            th.lead.whole scope="row" { (line.field) " " span.quiet { (line.kind) } }
                            td.whole.id.quiet data-label="Rule" { (line.expression) }
                        } } }
                    }
                }
            } },
        }
    };
    Ok(page(visit, &variant, false, &content))
}

pub(super) fn handlers(visit: &Visit) -> Result<Response> {
    let variant = load(visit)?;
    let content = html! {
        .card {
            @if variant.used_by.is_empty() {
                (empty("No handler uses it", "Choose it in a handler's settings."))
            } @else { table.stacked {
                (table_head(&["Handler", "Version"]))
                tbody { @for user in &variant.used_by { tr {
                    th.lead scope="row" { a href={ "/handlers/" (user.id) } data-step { (user.name) } small.id { (user.id) } }
                    td.whole {
                        @if let Some(version) = user.variant_version { "Pinned to version " (version) }
                        @else if let Some(staged) = variant.staged().filter(|it| it.given_to.contains(&user.id)) { "Has the staged version " (staged.version) " on trial" }
                        @else { "Follows the live version" }
                    }
                } } }
            } }
        }
    };
    Ok(page(visit, &variant, false, &content))
}

pub(super) fn versions(visit: &Visit) -> Result<Response> {
    let variant = load(visit)?;
    let shown = variant.this.version;
    let against = version_in(visit, "against")?.or(Some(shown - 1).filter(|before| *before > 0));
    let before = against
        .map(|version| visit.app.variants.get(&visit.actor, &visit.subject, Some(version)))
        .transpose()?;
    let content = html! {
        .sided {
            nav.card.versions aria-label="Versions" { @for version in &variant.versions {
                a href={ (visit.path()) "?version=" (version.version) } aria-current=[(version.version == shown).then_some("true")] data-step {
                    "Version " (version.version) " " (badge(version.stage.as_str())) small { (times(visit).relative(version.created_at)) " by " (version.created_by) }
                }
            } }
            section.card {
                header {
                    h2 { @if let Some(against) = against { "From version " (against) " to " (shown) } @else { "The first version" } }
                    @if variant.versions.len() > 2 {
                        form.buttons action=(visit.path()) {
                            input type="hidden" name="version" value=(shown);
                            select name="against" aria-label="Version to compare with" {
                                @for other in variant.versions.iter().map(|other| other.version).filter(|other| *other != shown) {
                                    option value=(other) selected[Some(other) == against] { "Version " (other) }
                                }
                            }
                            button { "Compare" }
                        }
                    }
                }
                (diff(before.as_ref().map_or("", |before| &before.model), &variant.model))
            }
        }
    };
    Ok(page(visit, &variant, false, &content))
}

pub(super) fn diff(old: &str, new: &str) -> Markup {
    // A file that was saved on Windows in between has not changed in every line.
    let [old, new] = [old, new].map(|text| text.lines().flat_map(|line| [line, "\n"]).collect::<String>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
    html! {
        @if old == new { p.padded.quiet { "No line differs." } } @else {
            table.diff { @for hunk in diff.grouped_ops(3) { tbody {
                @for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
                    @let text = change.value().trim_end_matches('\n');
                    tr {
                        @for index in [change.old_index(), change.new_index()] { td.line { @if let Some(index) = index { (index + 1) } } }
                        td { @match change.tag() {
                            ChangeTag::Insert => ins { "+ " (text) },
                            ChangeTag::Delete => del { "− " (text) },
                            ChangeTag::Equal => span { "  " (text) },
                        } }
                    }
                }
            } } }
        }
    }
}
