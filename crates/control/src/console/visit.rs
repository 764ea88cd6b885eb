//! A browser's request, and who makes it.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use duebridge_http_server::Paging;
use maud::{Markup, html};
use ring::hmac;

use crate::api::caller::reached_at;
use crate::error::{Error, Result};
use crate::{Action, Actor, App};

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
    fn cookie_name(&self) -> &'static str {
        if self.is_secure() { "__Host-duebridge" } else { "duebridge" }
    }

    pub(super) fn session(&self) -> &str {
        let headers =
            self.parts.headers.get_all("cookie").into_iter().filter_map(|value| value.to_str().ok());
        let mut cookies = headers.flat_map(|all| all.split(';')).filter_map(|one| one.trim().split_once('='));
        cookies.find(|(name, _)| *name == self.cookie_name()).map_or("", |(_, value)| value)
    }

    /// `Lax`, so that a link in an alert opens its page. No GET changes a record.
    pub(super) fn cookie(&self, session: &str, seconds: i64) -> String {
        let secure = if self.is_secure() { "; Secure" } else { "" };
        format!("{}={session}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", self.cookie_name())
    }

    fn form_key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.session().as_bytes())
    }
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
    pub(super) fn may_edit(&self) -> bool {
        self.actor.may(Action::Edit).is_ok()
    }

    /// Every form that posts carries it.
    pub(super) fn csrf(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(hex::encode(hmac::sign(&self.form_key(), b"form"))); }
    }

    pub(super) fn check_form(&self) -> Result<()> {
        let sent = hex::decode(self.field("csrf")).unwrap_or_default();
        if self.is_post() && hmac::verify(&self.form_key(), b"form", &sent).is_err() {
            return Err(Error::Forbidden(
                "this form is not from your session; reload its page and send it again".into(),
            ));
        }
        Ok(())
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
