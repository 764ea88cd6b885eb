//! From a draft to a running handler: what is missing, then the commands.

use axum::response::Response;
use duebridge_config::{DeliveryMethod, Status, check_http_url};
use maud::{Markup, html};

use super::handler::{self, path};
use super::parts::{copyable, empty};
use super::visit::{Visit, once};
use super::words::prose;
use super::{form, hub, tokens};
use crate::error::Result;
use crate::{Handler, Role};

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    if handler.record.is_hub {
        return Ok(hub::settings(visit, &handler));
    }
    Ok(handler::page(
        visit,
        &handler,
        false,
        &html! { .stack #deploy data-live { (steps(visit, &handler)) } },
    ))
}

pub(super) fn steps(visit: &Visit, handler: &Handler) -> Markup {
    html! {
        @if handler.status() == Status::Retired {
            .card { (empty("Nothing to deploy", "Remove the agent or the AWS stack, and then the state and the secrets, in the customer's account.")) }
        } @else if handler.missing.is_empty() { (commands(visit, handler)) } @else {
            section.card {
                h2 { "Still missing" }
                .padded {
                    p { "The commands that deploy this draft appear here once it has:" }
                    ul.missing { @for field in handler.missing.iter().filter_map(|path| form::field_at(path)) {
                        li { a href={ (path(handler)) "/settings#" (field.path) } { (field.label) } }
                    } }
                    (hub::hint(handler))
                }
            }
        }
    }
}

/// The address comes from a header or a flag, and is about to be pasted into a shell.
fn quoted(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn commands(visit: &Visit, handler: &Handler) -> Markup {
    let (record, url) = (&handler.record, visit.public_url());
    let plain_http = if check_http_url(&url, false).is_err() { " --allow-http" } else { "" };
    let command = |program: &str, flags: &str| {
        let target = format!("--control-plane {} --handler {}{plain_http}", quoted(&url), record.id);
        copyable(&format!("{program} {target} {flags}"))
    };
    // Handlers that shared a Terraform root would replace each other's stack.
    let root = format!("deploy/aws/{}", record.id);
    let loader = match record.delivery.method {
        DeliveryMethod::Api => "The Loader's `token`",
        DeliveryMethod::Sftp => "`username`, `password` or `private_key`, and `host_key`",
    };
    let secrets = [
        (record.secrets.sap.as_str(), "SAP's `api_key`, `username` and `password`, or OAuth client"),
        (&record.secrets.loader, loader),
        (
            record.secrets.control_plane.as_deref().unwrap_or_default(),
            "The collector token, as `{\"token\": \"…\"}`",
        ),
    ];
    html! {
        @if handler.status() == Status::Provisioning {
            p.notice { "The pipeline has read the desired state. The handler becomes active when the pipeline reports that it is deployed." }
        }
        @if check_http_url(&url, record.allow_http).is_err() {
            p.notice.warning { (prose("This server's address would carry tokens unencrypted, so no pipeline gets the \
                desired state. Start the server with `--public-url` and its https:// address.")) }
        }
        section.card {
            h2 { @if handler.status() == Status::Draft { "Ready to deploy" } @else { "How it is deployed" } }
            ol.steps {
                li {
                    h3 { "Issue two tokens" }
                    p { "The pipeline token reads the desired state. The collector token reports runs." }
                    @if visit.may_edit() {
                        form.buttons method="post" action={ (path(handler)) "/tokens" } {
                            (visit.csrf()) (once())
                            @for role in [Role::Pipeline, Role::Collector] { button name="role" value=(role) { "Issue a " (role) " token" } }
                        }
                    }
                }
                li {
                    h3 { "Store three secrets where it runs" }
                    p { "Each is JSON: a file in the secrets folder, or an entry in AWS Secrets Manager." }
                    dl.terms { @for (name, holds) in secrets { dt { code { (name) } } dd { (prose(holds)) } } }
                }
                li {
                    h3 { "Run one of these" }
                    p { "Both take the pipeline token from " code { (tokens::PIPELINE_VARIABLE) } ". On one machine:" }
                    (command("duebridge agent", &format!("--data ./{0}/data --secrets ./{0}/secrets", record.id)))
                    p { (prose("The agent declines the requests `erase`, `allow_mass_removal` and `confirm_move` unless the \
                        customer names them in `--allow-requests`.")) }
                    p { (prose(&format!("Or in an AWS account. In a checkout of Duebridge, copy `deploy/aws/example` to `{root}`, then:"))) }
                    (command("duebridge-aws deploy", &format!("--root {root}")))
                }
            }
        }
    }
}
