use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use duebridge_http_server::{Problem, bearer, blocking};

use crate::error::{Error, Result};
use crate::{Actor, App};

/// The scheme and host that the caller used, also behind a proxy that ends TLS.
pub(crate) fn reached_at(headers: &HeaderMap) -> String {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let scheme = if header("x-forwarded-proto").starts_with("https") { "https" } else { "http" };
    format!("{scheme}://{}", header("host"))
}

/// A request with a valid token.
pub(super) struct Caller {
    app: Arc<App>,
    pub actor: Actor,
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let token = bearer(&parts.headers).ok_or(Error::Unauthorized)?.to_owned();
        let app = app.clone();
        blocking(move || app.tokens.authenticate(&token).map(|actor| Self { app, actor })).await
    }
}

impl Caller {
    pub async fn call<T: Send + 'static>(
        self,
        work: impl FnOnce(&App, &Actor) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        blocking(move || work(&self.app, &self.actor)).await
    }
}

/// A body whose faults are held back until the role is checked, so that a 403 always comes first.
pub(super) type Deferred<T> = Result<T, Problem>;
