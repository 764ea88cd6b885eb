//! A browser's request, and who makes it.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use duebridge_http_server::Paging;
use maud::{Markup, html};
use ring::hmac;

use crate::api::caller::reached_at;
use crate::app::random_hex;
use crate::error::Result;
use crate::{Action, Actor, App};

pub(super) const SESSION_COOKIE: &str = "duebridge";
/// The field that marks a form which is sent for the second time, on purpose.
pub(super) const SENT_AGAIN: &str = "sent_again";

pub(super) struct Request {
    pub app: Arc<App>,
    /// The handler, variant or asset in the path, or empty.
    pub subject: String,
    /// The form of a POST, and otherwise the query.
    pub fields: Vec<(String, String)>,
    pub parts: Parts,
}

impl Request {
    /// Trimmed, and empty if it is absent.
    pub(super) fn field(&self, name: &str) -> &str {
        self.raw_field(name).trim()
    }

    pub(super) fn raw_field(&self, name: &str) -> &str {
        self.fields.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub(super) fn given(&self, name: &str) -> Option<String> {
        Some(self.field(name).to_owned()).filter(|value| !value.is_empty())
    }

    pub(super) fn paging(&self, limit: u32) -> Paging {
        Paging { limit: Some(limit), cursor: self.given("cursor") }
    }

    pub(super) fn path(&self) -> &str {
        self.parts.uri.path()
    }

    pub(super) fn is_post(&self) -> bool {
        self.parts.method == Method::POST
    }

    /// `path` with this page's filters, one of them changed. An empty value takes it out.
    pub(super) fn link(&self, path: &str, name: &str, value: &str) -> String {
        let kept = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = kept.filter(|(known, _)| ![name, "cursor", "page", "done"].contains(known));
        address(path, kept.chain([(name, value)]))
    }

    /// Where collectors and pipelines reach this server.
    pub(super) fn public_url(&self) -> String {
        self.app.lifecycle.public_url.clone().unwrap_or_else(|| reached_at(&self.parts.headers))
    }

    fn header(&self, name: &str) -> &str {
        self.parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn is_secure(&self) -> bool {
        reached_at(&self.parts.headers).starts_with("https://") || self.public_url().starts_with("https://")
    }

    /// Also guards the sign-in form, which has no session to tie a token to.
    pub(super) fn is_from_another_site(&self) -> bool {
        match (self.header("sec-fetch-site"), self.header("origin")) {
            ("same-origin" | "none", _) | ("", "") => false,
            ("", origin) => {
                origin != self.public_url()
                    && origin.split_once("://").is_none_or(|(_, host)| host != self.header("host"))
            }
            _ => true,
        }
    }

    /// The prefix keeps a neighbouring subdomain from setting the cookie.
    fn cookie_name(&self, name: &str) -> String {
        format!("{}{name}", if self.is_secure() { "__Host-" } else { "" })
    }

    pub(super) fn read_cookie(&self, name: &str) -> &str {
        let headers =
            self.parts.headers.get_all("cookie").into_iter().filter_map(|value| value.to_str().ok());
        let mut cookies = headers.flat_map(|all| all.split(';')).filter_map(|one| one.trim().split_once('='));
        cookies.find(|(known, _)| *known == self.cookie_name(name)).map_or("", |(_, value)| value)
    }

    pub(super) fn session(&self) -> &str {
        self.read_cookie(SESSION_COOKIE)
    }

    /// `Lax`, so that a link in an alert opens its page. No GET changes a record.
    pub(super) fn cookie(&self, name: &str, value: &str, seconds: i64) -> String {
        let secure = if self.is_secure() { "; Secure" } else { "" };
        format!(
            "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
            self.cookie_name(name)
        )
    }

    fn form_key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.session().as_bytes())
    }

    /// Empty without a session.
    pub(super) fn csrf_value(&self) -> String {
        if self.session().is_empty() {
            String::new()
        } else {
            hex::encode(hmac::sign(&self.form_key(), b"form"))
        }
    }

    /// A form that was kept over a new sign-in cannot know the new session. The browser then vouches for it.
    pub(super) fn is_own_form(&self) -> bool {
        let sent = hex::decode(self.field("csrf")).unwrap_or_default();
        !self.is_post()
            || hmac::verify(&self.form_key(), b"form", &sent).is_ok()
            || (self.given(SENT_AGAIN).is_some() && self.header("sec-fetch-site") == "same-origin")
    }

    /// Secret and random, and the same when a form with [`once`] is sent twice.
    pub(super) fn seed(&self) -> Result<String> {
        if self.field("once").len() < 64 {
            return random_hex(32);
        }
        let form = serde_json::to_vec(&(self.path(), &self.fields))?;
        Ok(hex::encode(hmac::sign(&self.form_key(), &form)))
    }
}

/// For a form that creates something, so that a double click creates one.
pub(super) fn once() -> Markup {
    html! { input type="hidden" name="once" value=(random_hex(32).unwrap_or_default()); }
}

/// A request of somebody who is signed in.
pub(super) struct Visit<'a> {
    pub request: &'a Request,
    pub actor: Actor,
    pub now: jiff::Timestamp,
}

impl std::ops::Deref for Visit<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.request
    }
}

impl Visit<'_> {
    /// For what this page is about.
    pub(super) fn may(&self, action: Action) -> Result<()> {
        match self.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            ["handlers", id, ..] => self.actor.may_on(action, id),
            ["" | "new-handler" | "import-handler"] => self.actor.has_role_for(action),
            _ => self.actor.may(action),
        }
    }

    pub(super) fn may_edit(&self) -> bool {
        self.may(Action::Edit).is_ok()
    }

    /// Every form that posts carries it.
    pub(super) fn csrf(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.csrf_value()); }
    }
}

/// Leaves out empty values.
pub(super) fn address<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = query.into_iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub(super) fn go_to(address: &str) -> Response {
    Redirect::to(address).into_response()
}

/// A form that comes back with its errors.
pub(super) fn refused_if(refused: bool, page: Response) -> Response {
    if refused { (StatusCode::UNPROCESSABLE_ENTITY, page).into_response() } else { page }
}
