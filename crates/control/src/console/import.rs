//! Making a draft of a collector's `handler.toml`.

use axum::response::Response;
use duebridge_config::{Invalid, parse_document};
use duebridge_http_server::Paging;
use maud::html;

use super::handler::path;
use super::layout;
use super::parts::options;
use super::settings::create_once;
use super::visit::{Visit, address, go_to, once, refused_if};
use super::words::sentence;
use crate::Handler;
use crate::app::find_token;
use crate::error::{Error, Result};

/// What the control plane needs, and a collector's file mostly lacks.
const NAMES: [(&str, &str); 3] = [("name", "Name"), ("project", "Project"), ("system", "System")];

pub(super) fn show(visit: &Visit) -> Result<Response> {
    page(visit, &Invalid::default())
}

pub(super) fn save(visit: &Visit) -> Result<Response> {
    match import(visit) {
        Ok(handler) => Ok(go_to(&address(&(path(&handler) + "/settings"), [("done", "imported")]))),
        Err(Error::Invalid(faults)) => page(visit, &faults),
        Err(Error::Exists) => page(visit, &Invalid::at("id", "is taken; change it in the file")),
        Err(error) => Err(error),
    }
}

fn import(visit: &Visit) -> Result<Handler> {
    let file =
        visit.given("file").ok_or_else(|| Invalid::at("", "paste the file's text, or choose the file"))?;
    if file.contains('\u{fffd}') {
        let message = "some letters were not readable, and stand as \u{fffd}. Correct them in the text, or save the file as UTF-8";
        return Err(Invalid::at("", message).into());
    }
    let mut document = parse_document(file.as_bytes())?;
    let fields = document.as_object_mut().ok_or_else(|| Invalid::at("", "this is no handler's file"))?;
    for name in NAMES.map(|(name, _)| name).into_iter().chain(["variant"]) {
        if let Some(value) = visit.given(name) {
            let replaced = fields.insert(name.into(), value.as_str().into());
            if name == "variant" && replaced.is_none_or(|old| old != value) {
                fields.remove("variant_version");
            }
        }
    }
    create_once(visit, document)
}

fn page(visit: &Visit, faults: &Invalid) -> Result<Response> {
    let variants = visit.app.variants.list(&visit.actor, &Paging::first(1000))?.items;
    let names = variants.iter().map(|variant| (&*variant.name, &*variant.name));
    let refused = !faults.errors.is_empty();
    let mut file = visit.raw_field("file").to_owned();
    while let Some(token) = find_token(&file) {
        file.replace_range(token, "");
    }
    let content = html! {
        .heading { div { p.crumbs { a href="/" { "Handlers" } } h1 { "Import a handler" } } }
        @if refused {
            .notice.error role="alert" tabindex="-1" autofocus {
                strong { "Nothing was imported." }
                ul { @for fault in &faults.errors { li {
                    @match NAMES.iter().find(|(name, _)| *name == fault.field) {
                        Some((name, label)) => { a href={ "#" (name) } { (label) } ": " (sentence(fault.message.trim_end_matches("; add it"))) }
                        None => (sentence(&fault.to_string())),
                    }
                    @if fault.field == "variant" { " If it is a file, add that under " a href="/variants" { "Variants" } " first, and choose it below." }
                } } }
            }
        }
        form.card.settings method="post" action=(visit.path()) autocomplete="off" data-guard {
            (visit.csrf()) (once())
            section {
                div { h2 { "The file" } p.quiet { "A collector's " code { "handler.toml" } ", or the same as JSON. Keep its id, and the collector keeps its state." } }
                .fields {
                    .field.wide.scripted { label for="choose" { "Choose a file" } input #choose type="file" accept=".toml,.json" data-fills="file"; }
                    .field.wide { label for="file" { "Its text" } textarea.code #file name="file" rows="14" spellcheck="false" wrap="off" { "\n" (file) } }
                }
            }
            section {
                div { h2 { "Handler" } p.quiet { "What is filled in here replaces the file's own." } }
                .fields {
                    @for (name, label) in NAMES { .field { label for=(name) { (label) } input id=(name) name=(name) value=(visit.field(name)); } }
                    .field {
                        label for="variant" { "Variant" }
                        select #variant name="variant" { (options(visit.field("variant"), [("", "As in the file")].into_iter().chain(names))) }
                    }
                }
            }
            .actions { button.primary { "Import as a draft" } a.button href="/" { "Cancel" } }
        }
    };
    Ok(refused_if(refused, layout::page(visit, "Import a handler", false, &content)))
}
