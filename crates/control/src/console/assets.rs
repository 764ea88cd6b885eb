//! The style sheet, the script and the icon, which are compiled in.

use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};

use super::visit::Request;
use crate::error::{Error, Result};

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/pages.css"),
    include_str!("assets/requests.css")
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Part of each asset's address, so that a browser may keep it for good.
static FINGERPRINT: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&digest(&SHA256, ASSETS.map(|asset| asset.2).concat().as_bytes()).as_ref()[..6])
});

pub(super) fn serve(request: &Request) -> Result<Response> {
    let found = ASSETS.iter().find(|asset| asset.0 == request.subject);
    let (_, kind, text) = *found.ok_or_else(|| Error::NotFound("there is no such file".into()))?;
    let keep =
        if request.field("v") == *FINGERPRINT { "public, max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, keep)], text).into_response())
}

pub(super) fn address(name: &str) -> String {
    format!("/assets/{name}?v={}", *FINGERPRINT)
}
