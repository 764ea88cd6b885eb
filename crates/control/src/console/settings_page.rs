//! The form that describes a handler, new or existing.

use axum::response::{Html, IntoResponse, Response};
use duebridge_config::{DEFAULT_OBJECTS, DesiredState, Invalid, Sap, Schedule, Status};
use duebridge_http_server::Paging;
use maud::{Markup, html};

use super::form::{self, Field, Kind, SECTIONS, Typed, field_at};
use super::form_words::in_form_words;
use super::handler::{self, is_editable, path};
use super::layout;
use super::merge::{Merged, consent};
use super::moves::{self, is_move};
use super::parts::options;
use super::visit::{Visit, once, refused_if};
use super::words::{Times, prose, sentence};
use crate::error::Result;
use crate::{Handler, VariantVersion};

pub(super) fn base(handler: Option<&Handler>) -> DesiredState {
    handler.map(|handler| handler.record.clone()).unwrap_or_default()
}

/// The part of the form that the script renews while somebody types.
pub(super) fn schedule_preview(visit: &Visit) -> Result<Response> {
    Ok(Html(next_times(visit, &Typed::of_form(visit)).into_string()).into_response())
}

fn next_times(visit: &Visit, typed: &Typed) -> Markup {
    let first = |paths: &[&str]| {
        paths.iter().map(|path| typed.get(path)).find(|text| !text.is_empty()).map(String::from)
    };
    let schedule = Schedule {
        cron: first(&["schedule.cron"]).unwrap_or(Schedule::default().cron),
        time_zone: first(&["schedule.time_zone", "sap.time_zone"]).unwrap_or(Sap::default().time_zone),
    };
    let times = Times { now: visit.now, zone: schedule.zone() };
    html! {
        span.quiet { "Next three runs" }
        @if schedule.validate().is_ok() {
            @for time in schedule.after(visit.now).take(3) { " " span.tag { (times.format(time, "%a %-d %b %Y, %H:%M %Z")) } }
        } @else { " " span { "None: the expression or the time zone is not valid." } }
    }
}

pub(super) struct Form<'a> {
    visit: &'a Visit<'a>,
    handler: Option<&'a Handler>,
    typed: Typed,
    began: Typed,
    conflicts: Vec<&'static Field>,
    faults: Invalid,
    variants: Vec<VariantVersion>,
}

impl<'a> Form<'a> {
    pub(super) fn new(
        visit: &'a Visit<'a>,
        handler: Option<&'a Handler>,
        merged: Merged,
        mut faults: Invalid,
    ) -> Result<Self> {
        let mut variants = visit.app.variants.list(&visit.actor, &Paging::first(1000))?.items;
        variants.sort_by(|a, b| a.name.cmp(&b.name));
        faults.errors.iter_mut().for_each(|fault| fault.message = in_form_words(&fault.message));
        let Merged { typed, began, conflicts } = merged;
        Ok(Self { visit, handler, typed, began, conflicts, faults, variants })
    }

    fn conflicts(&self, stored: &Typed) -> Markup {
        let shown = |text: &str| html! { @if text.is_empty() { "nothing" } @else { code { (text) } } };
        html! {
            fieldset.notice.warning.question {
                legend { "Somebody changed the same settings meanwhile." }
                p { "Tick where yours is to replace theirs, or enter their value below." }
                @for field in &self.conflicts { label {
                    input type="checkbox" name="replace" value=(consent(field, stored));
                    span { strong { (field.label) ":" } " replace their " (shown(stored.get(field.path))) " with " (shown(self.typed.get(field.path))) }
                } }
            }
        }
    }

    pub(super) fn page(&self) -> Result<Response> {
        let (visit, stored) = (self.visit, Typed::of_record(&base(self.handler)));
        let editable = self.handler.map_or(visit.may_edit(), |handler| is_editable(visit, handler));
        let refused = visit.is_post() && (visit.given("preview").is_none() || !self.faults.errors.is_empty());
        let pin_is_new = visit.is_post() && !self.typed.get("variant_version").is_empty();
        let content = html! {
            @if refused {
                .notice.error role="alert" tabindex="-1" autofocus {
                    strong { @if self.faults.errors.is_empty() { "Nothing is saved until you answer the question below." } @else { "Nothing was saved." } }
                    ul { @for fault in &self.faults.errors { li {
                        @if let Some(field) = field_at(&fault.field) {
                            a href={ "#" (field.path) } { (field.label) } ": " (prose(&fault.message))
                        } @else { (sentence(&fault.to_string())) }
                    } } }
                }
            }
            form.card.settings method="post" action=(visit.path()) novalidate autocomplete="off" data-guard {
                (visit.csrf()) (once())
                input type="hidden" name="began" value=(self.began.encoded());
                input type="hidden" name="pin_is_new" value=(if pin_is_new { "1" } else { "" });
                @if !self.conflicts.is_empty() { (self.conflicts(&stored)) }
                @if is_move(self.handler, &self.typed, &stored) { (moves::question(visit, &self.typed, &stored)) }
                @for section in &SECTIONS {
                    section {
                        div { h2 { (section.title) } p.quiet { (section.about) } }
                        fieldset.fields disabled[!editable] aria-label=(section.title) {
                            @for field in section.fields {
                                (self.field(field))
                                @if field.path == "schedule.time_zone" { p.wide #next-times aria-live="polite" { (next_times(visit, &self.typed)) } }
                            }
                        }
                    }
                }
                datalist #zones { @for zone in ["Europe/Berlin", "Europe/Vienna", "Europe/Zurich", "Europe/London", "UTC"] { option value=(zone) {} } }
                @if editable {
                    .actions {
                        button.primary { @if self.handler.is_some() { "Save" } @else { "Create draft" } }
                        button.unscripted name="preview" value="1" { "Show the next runs" }
                        a.button href=(self.handler.map_or("/".into(), path)) { "Cancel" }
                        @if let Some(handler) = self.handler.filter(|handler| handler.status() != Status::Draft) {
                            a.button.last href={ (path(handler)) "/retire" } { "Retire…" }
                        }
                    }
                }
            }
        };
        Ok(refused_if(
            refused,
            match self.handler {
                Some(handler) => handler::page(visit, handler, false, &content),
                None => layout::page(
                    visit,
                    "New handler",
                    false,
                    &html! {
                        .heading { div { p.crumbs { a href="/" { "Handlers" } } h1 { "New handler" } } a.button href="/import-handler" { "Import a file" } }
                        (content)
                    },
                ),
            },
        ))
    }

    fn field(&self, field: &Field) -> Markup {
        let (path, value) = (field.path, self.typed.get(field.path));
        let fault =
            self.faults.errors.iter().find(|fault| field_at(&fault.field).is_some_and(|at| at.path == path));
        let (note, invalid) = (format!("{path}-note"), fault.map(|_| "true"));
        let notes = html! {
            div id=(note) {
                @if let Some(fault) = fault { p.fault { (sentence(&fault.message)) } }
                @else if !field.hint.is_empty() { small { (prose(field.hint)) } }
            }
        };
        let select = |choices: Markup| html! { select id=(path) name=(path) aria-describedby=(note) aria-invalid=[invalid] { (choices) } };
        html! {
            @match field.kind {
                Kind::Objects => fieldset.field.wide id=(path) aria-describedby=(note) {
                    legend { (field.label) }
                    .choices { @for object in self.objects() {
                        label { input type="checkbox" name=(path) value=(object) checked[form::words(value).any(|word| word == object)]; (object) }
                    } }
                    (notes)
                },
                Kind::Flag => .field.wide {
                    .choices { label { input id=(path) type="checkbox" name=(path) value="true" checked[!value.is_empty()] aria-describedby=(note); (field.label) } }
                    (notes)
                },
                kind => .field.wide[matches!(kind, Kind::Url | Kind::Days)] {
                    label for=(path) { (field.label) }
                    @match kind {
                        Kind::Variant => (select(options(value, self.variants.iter().map(|variant| (&*variant.name, &*variant.name))))),
                        Kind::Method => (select(options(value, [("api", "The Loader's API"), ("sftp", "CSV files by SFTP")]))),
                        _ => {
                            input id=(path) name=(path) value=(value) type=(if kind == Kind::Day { "date" } else { "text" })
                                inputmode=[matches!(kind, Kind::Number | Kind::Rate).then_some("decimal")] list=[(kind == Kind::Zone).then_some("zones")]
                                required[kind == Kind::Required] readonly[path == "id" && self.handler.is_some()]
                                spellcheck="false" autocapitalize="off" aria-describedby=(note) aria-invalid=[invalid];
                        }
                    }
                    (notes)
                },
            }
        }
    }

    /// Those of every variant, since the choice of variant may change with them. The chosen ones keep
    /// their order, so that saving an untouched form changes nothing.
    fn objects(&self) -> Vec<&str> {
        let offered = self.variants.iter().flat_map(|variant| &variant.objects).map(String::as_str);
        let mut objects = Vec::new();
        for object in form::words(self.typed.get("objects")).take(64).chain(DEFAULT_OBJECTS).chain(offered) {
            if !objects.contains(&object) {
                objects.push(object);
            }
        }
        objects
    }
}
