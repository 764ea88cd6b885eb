//! Extractors that refuse with a problem document.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use duebridge_config::{Invalid, from_value, parse_json};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;

use crate::Problem;

/// Limits on a request's body.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
    /// For the whole body to arrive.
    pub body_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 1 << 20, body_time: Duration::from_secs(30) }
    }
}

/// The whole body, within the [`Limits`].
pub struct RawBody(pub Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let limits = request.extensions().get::<Limits>().copied().unwrap_or_default();
        let too_large = || {
            let detail =
                format!("the body is over the limit of {} bytes; send less at once", limits.body_bytes);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
        };
        let announced =
            request.headers().get(CONTENT_LENGTH).and_then(|v| v.to_str().ok()?.parse::<u64>().ok());
        if announced.is_some_and(|length| length > limits.body_bytes as u64) {
            return Err(too_large());
        }
        let read = async {
            let (mut chunks, mut body) = (request.into_body().into_data_stream(), Vec::new());
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| Problem::body_broke_off())?;
                if body.len() + chunk.len() > limits.body_bytes {
                    return Err(too_large());
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Self(body.into()))
        };
        tokio::time::timeout(limits.body_time, read).await.unwrap_or_else(|_| {
            let detail = format!("the body did not arrive within {:?}; send it again", limits.body_time);
            Err(Problem::too_slow(detail))
        })
    }
}

/// A JSON body: 400 if it is not JSON, 422 if it is not a `T`.
/// The `Content-Type` is not looked at, since `curl -d` sends a wrong one.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> JsonBody<T> {
    pub fn parse(body: &[u8]) -> Result<Self, Problem> {
        let text =
            duebridge_text::decode(body, None).map_err(|error| Problem::malformed(error.to_string()))?;
        let value = parse_json(text.as_bytes()).map_err(|error| Problem::malformed(error.to_string()))?;
        Ok(Self(from_value(value)?))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Self::parse(&RawBody::from_request(request, state).await?.0)
    }
}

/// The query string.
pub struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        // PostgreSQL cannot hold or compare a NUL.
        if parts.uri.query().is_some_and(|query| query.contains("%00")) {
            return Err(Problem::malformed("the query holds a NUL character; take it out"));
        }
        Query::try_from_uri(&parts.uri).map(|Query(params)| Self(params)).map_err(|rejection| {
            let text = rejection.body_text();
            let cause = text.split_once(": ").map_or(text.as_str(), |(_, cause)| cause);
            let (field, message) = cause.split_once(": ").unwrap_or(("", cause));
            Invalid::at(field, format!("the query cannot be read: {message:.200}")).into()
        })
    }
}

/// The parameters in the path. One that cannot be read names nothing, so it is a 404.
pub struct PathParams<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for PathParams<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(params)) if !parts.uri.path().contains("%00") => Ok(Self(params)),
            _ => Err(Problem::not_found("a part of the path is not a valid name or number")),
        }
    }
}

/// The token of `Authorization: Bearer`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
