use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use duebridge_config::Invalid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Params, Problem};

/// A part of a list, newest first.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From all its items with their positions.
    pub fn of<P: Serialize>(rows: Vec<(P, T)>, has_next: bool) -> Self {
        let (positions, items): (Vec<P>, Vec<T>) = rows.into_iter().unzip();
        let last = positions.last().filter(|_| has_next).and_then(|last| serde_json::to_vec(last).ok());
        Self { items, next: last.map(|json| URL_SAFE_NO_PAD.encode(json)) }
    }
}

/// Which part of a list is wanted.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items: 100 if left out, and never more than 1,000.
    #[param(minimum = 1)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(100).clamp(1, 1000) as usize
    }

    /// The position of the last item on the page before, as it was given to [`Self::page`].
    pub fn position<P: DeserializeOwned>(&self) -> Result<Option<P>, Invalid> {
        let Some(cursor) = self.cursor.as_deref().filter(|cursor| !cursor.is_empty()) else {
            return Ok(None);
        };
        // PostgreSQL cannot hold or compare a NUL.
        let json =
            URL_SAFE_NO_PAD.decode(cursor).ok().filter(|json| !json.windows(6).any(|w| w == b"\\u0000"));
        match json.and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(position) => Ok(Some(position)),
            None => Err(Invalid::at("cursor", "is not from this list; pass the `next` of the page before")),
        }
    }

    /// Makes a page of items with their positions. Hand it one more than the limit, if there is one:
    /// that is how it knows of a next page.
    pub fn page<P: Serialize, T>(&self, rows: impl IntoIterator<Item = (P, T)>) -> Page<T> {
        let mut rows = rows.into_iter();
        let taken: Vec<_> = rows.by_ref().take(self.limit()).collect();
        Page::of(taken, rows.next().is_some())
    }
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Params::<Self>::from_request_parts(parts, state).await?.0 {
            Self { limit: Some(0), .. } => Err(Invalid::at("limit", "must be at least 1").into()),
            paging => Ok(paging),
        }
    }
}
