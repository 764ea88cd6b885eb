//! The editor of a variant's model, which marks the line at fault.

use axum::response::Response;
use duebridge_config::check_id;
use maud::{Markup, html};

use super::layout;
use super::variants::{self, newest, reach};
use super::visit::{Visit, address, go_to, refused_if};
use super::words::{counted, sentence};
use crate::error::{Error, Result};
use crate::{Stage, Variant};

const START: &str = "# What this variant changes in the one that it extends.\nextends = \"s4-fica\"\n";
/// Lines beyond it get no number, which bounds the page.
const MOST_LINES: usize = 20_000;

enum Verdict {
    Untried,
    /// With the number of its examples.
    Passes(usize),
    Name(String),
    /// `place` is a line and a column in the text; a fault in the model that it extends has none.
    Model {
        place: Option<(usize, usize)>,
        report: String,
    },
    Refused(String),
}

/// The version in the address. Without one, work goes on from the staged version if there is one.
fn load(visit: &Visit) -> Result<Option<Variant>> {
    let variant = (!visit.subject.is_empty()).then(|| variants::load(visit)).transpose()?;
    match variant.as_ref().and_then(Variant::staged).filter(|_| visit.given("version").is_none()) {
        Some(staged) => visit.app.variants.get(&visit.actor, &staged.name, Some(staged.version)).map(Some),
        None => Ok(variant),
    }
}

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let variant = load(visit)?;
    let text = variant.as_ref().map_or(START, |variant| &variant.model);
    Ok(page(visit, variant.as_ref(), text, variant.as_ref().map_or(0, newest), &Verdict::Untried))
}

pub(super) fn save(visit: &Visit) -> Result<Response> {
    let variant = load(visit)?;
    let name = variant.as_ref().map_or(visit.field("name"), |variant| &variant.this.name);
    // Browsers send every line end as CR LF.
    let text = visit.raw_field("model").replace("\r\n", "\n");
    let mut began_at = visit.field("newest").parse().unwrap_or(0);
    let (variants, actor) = (&visit.app.variants, &visit.actor);
    // A second click on Save finds its own text there.
    let is_saved = |version| {
        variants
            .get(actor, name, version)
            .is_ok_and(|it| it.model == text && it.this.stage != Stage::Withdrawn)
    };
    let latest =
        variant.as_ref().map(newest).filter(|latest| *latest != began_at && !is_saved(Some(*latest)));

    let verdict = if let Err(message) = check_id(name) {
        Verdict::Name(message)
    } else if variant.is_none() && variants.get(actor, name, None).is_ok() && !is_saved(None) {
        Verdict::Name("is taken; choose another, or edit that variant".into())
    } else if visit.given("check").is_some() {
        variants.check(actor, name, &text).map(Verdict::Passes).or_else(|error| refusal(name, error))?
    } else if let Some(latest) = latest {
        began_at = latest;
        Verdict::Refused(format!(
            "somebody saved version {latest} meanwhile. Saving again puts your text in its place"
        ))
    } else {
        match variants.stage(actor, name, &text) {
            Ok((saved, added)) => {
                let (page, done) = match saved.this.stage {
                    Stage::Staged => ("rollout", "staged"),
                    _ if added || variant.is_none() => ("versions", "version"),
                    _ => ("rollout", "same"),
                };
                return Ok(go_to(&address(&format!("/variants/{name}/{page}"), [("done", done)])));
            }
            Err(error) => refusal(name, error)?,
        }
    };
    Ok(refused_if(
        !matches!(verdict, Verdict::Passes(_)),
        page(visit, variant.as_ref(), &text, began_at, &verdict),
    ))
}

/// Passes on the errors that are not the text's.
fn refusal(name: &str, error: Error) -> Result<Verdict> {
    match error {
        Error::Model { line, column, rendered, .. } => {
            let is_in_this_text = rendered.contains(&format!("{name}.toml:{line}"));
            Ok(Verdict::Model { place: is_in_this_text.then_some((line, column)), report: rendered })
        }
        Error::Invalid(invalid) => Ok(Verdict::Refused(invalid.to_string())),
        other => Err(other),
    }
}

fn page(visit: &Visit, variant: Option<&Variant>, text: &str, began_at: u32, verdict: &Verdict) -> Response {
    let name_fault = if let Verdict::Name(message) = verdict { Some(message) } else { None };
    let content = html! {
        @if let Some(variant) = variant.filter(|_| visit.may_edit()) {
            p.notice {
                "Saving only stages a version. " (reach(variant))
                @if let Some(staged) = variant.staged() {
                    " What you save takes the place of the staged version " (staged.version)
                    @if !staged.given_to.is_empty() { ", whose trial on " (staged.given_to.join(", ")) " then ends" } "."
                }
            }
        }
        form method="post" action={ (visit.path()) "#fault" } data-guard {
            (visit.csrf())
            input type="hidden" name="newest" value=(began_at);
            @if variant.is_none() {
                .filters { .field {
                    label for="name" { "Name" }
                    input #name name="name" value=(visit.field("name")) required autocomplete="off"
                        aria-invalid=[name_fault.map(|_| "true")] aria-describedby=[name_fault.map(|_| "fault")];
                    @if let Some(message) = name_fault { p.fault #fault role="alert" { (sentence(message)) } }
                } }
            }
            .card {
                (editor(visit, text, if let Verdict::Model { place, .. } = verdict { *place } else { None }))
                @if visit.may_edit() {
                    .actions {
                        #verdict { @match verdict {
                            Verdict::Passes(examples) => p.notice.good role="status" {
                                "The model compiles" @if *examples > 0 { ", and passes " (counted(*examples, "example")) } ". It is not saved yet."
                            },
                            Verdict::Model { report, .. } => pre.notice.error role="alert" tabindex="0" { (report) },
                            Verdict::Refused(message) => p.notice.error role="alert" { "Nothing was saved. " (sentence(message)) },
                            Verdict::Untried | Verdict::Name(_) => {}
                        } }
                        button name="check" value="1" { "Check" }
                        button.primary { @if variant.is_some() { "Stage" } @else { "Save" } " as version " (began_at.saturating_add(1)) }
                    }
                }
            }
        }
    };
    match variant {
        Some(variant) => variants::page(visit, variant, false, &content),
        None => layout::page(
            visit,
            "New variant",
            false,
            &html! {
                .heading { div { p.crumbs { a href="/variants" { "Variants" } } h1 { "New variant" } } }
                (content)
            },
        ),
    }
}

/// The text area is as tall as its text, so the numbers beside it stay in line without a script.
fn editor(visit: &Visit, text: &str, place: Option<(usize, usize)>) -> Markup {
    let lines = (text.lines().count() + 3).clamp(16, MOST_LINES);
    html! {
        .editor {
            .gutter aria-hidden="true" {
                @for line in 1..=lines { div id=[place.filter(|place| place.0 == line).map(|_| "fault")] {} }
            }
            textarea #model name="model" aria-label="Model" rows=(lines) wrap="off" spellcheck="false" autocapitalize="off"
                readonly[!visit.may_edit()] aria-invalid=[place.map(|_| "true")] aria-describedby=[place.map(|_| "verdict")]
                data-line=[place.map(|place| place.0)] data-column=[place.map(|place| place.1)] {
                // HTML drops a line end that comes first.
                "\n" (text)
            }
        }
    }
}
