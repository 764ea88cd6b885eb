//! The ways in.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use duebridge_config::Invalid;
use duebridge_http_server::{Params, PathParams, Problem, blocking};
use duebridge_model::{RawTypeId, TypeId};
use futures_util::StreamExt;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use super::app::{HubApp, position};
use crate::error::Error;
use crate::load::{Ingest, Load, Request};
use crate::pool::Pool;
use duebridge_formats::{Conventions, DateOrder, DecimalMark, Spool, same_name};

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_UPLOAD: Duration = Duration::from_secs(30 * 60);
const MAX_KEY_BYTES: usize = 255;

/// For a file that is ambiguous by itself.
#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Hints {
    /// What marks the decimals in `1.234`.
    decimal_mark: Option<DecimalMark>,
    /// What comes first in `03/04/2026`.
    date_order: Option<DateOrder>,
}

/// Load CSV, a JSON array or JSON Lines
///
/// The body is stored whole or not at all. Its content decides the format, whatever its `Content-Type`.
#[utoipa::path(
    post, path = "/api/data-feeds/{feed}/items/{raw_type}", tag = "loads",
    params(
        ("feed" = String, Path, example = "erp"),
        ("raw_type" = String, Path, example = "customer_row"),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat gets the first answer"),
        Hints,
    ),
    request_body(content((String = "text/csv"), (Vec<Object> = "application/json"), (String = "application/x-ndjson"))),
    responses(
        (status = 200, description = "The load is durable", body = Load),
        (status = 409, description = "Another load has not ended in time"),
        (status = 415, description = "A workbook, or another format that is not read"),
    ),
)]
pub(super) async fn load_items(
    State(app): State<Arc<HubApp>>,
    PathParams((feed, raw_type)): PathParams<(String, String)>,
    Params(hints): Params<Hints>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Load>, Problem> {
    let pool = pool_of(&app, &feed)?;
    let names = pool.items.model().raws.iter().map(|raw| raw.name.as_str());
    let alike = names.clone().position(|name| same_name(name, &raw_type));
    let raw_type = position("raw type", &raw_type, names).or_else(|problem| alike.ok_or(problem))?;
    let raw_type = RawTypeId::at(raw_type);
    load(&app, request(&pool, feed, Some(raw_type), hints, &headers)?, pool, &headers, body).await
}

/// Load IDoc XML, one IDoc or many
///
/// An IDoc that was loaded before is acknowledged and changes nothing. One of an unknown type is set aside.
#[utoipa::path(
    post, path = "/api/data-feeds/{feed}/idocs", tag = "loads",
    params(
        ("feed" = String, Path, example = "erp"),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat gets the first answer"),
    ),
    request_body(content = String, content_type = "application/xml"),
    responses(
        (status = 200, description = "The load is durable", body = Load),
        (status = 409, description = "Another load has not ended in time"),
        (status = 415, description = "A format that is not read"),
    ),
)]
pub(super) async fn load_idocs(
    State(app): State<Arc<HubApp>>,
    PathParams(feed): PathParams<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Load>, Problem> {
    let pool = pool_of(&app, &feed)?;
    load(&app, request(&pool, feed, None, Hints::default(), &headers)?, pool, &headers, body).await
}

fn pool_of(app: &HubApp, feed: &str) -> Result<Arc<Pool>, Problem> {
    let feeds: Vec<_> = app
        .pools
        .iter()
        .flat_map(|pool| pool.config.feeds.iter().map(move |feed| (feed.as_str(), pool)))
        .collect();
    Ok(feeds[position("feed", feed, feeds.iter().map(|(name, _)| *name))?].1.clone())
}

fn request(
    pool: &Pool,
    feed: String,
    raw_type: Option<RawTypeId>,
    Hints { decimal_mark, date_order }: Hints,
    headers: &HeaderMap,
) -> Result<Request, Invalid> {
    let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let unquoted = |value: &str| value.trim().trim_matches('"').to_owned();
    let idempotency_key = text("idempotency-key").map(|key| unquoted(&key)).filter(|key| !key.is_empty());
    if idempotency_key.as_ref().is_some_and(|key| key.len() > MAX_KEY_BYTES) {
        return Err(Invalid::at("Idempotency-Key", format!("must be at most {MAX_KEY_BYTES} bytes long")));
    }
    let media_type = text(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
    let charset = media_type.split(';').find_map(|part| part.trim().strip_prefix("charset=")).map(unquoted);
    let conventions = Conventions { zone: pool.items.calendar.zone.clone(), decimal_mark, date_order };
    Ok(Request { feed, raw_type, conventions, charset, idempotency_key })
}

async fn load(
    app: &HubApp,
    request: Request,
    pool: Arc<Pool>,
    headers: &HeaderMap,
    body: Body,
) -> Result<Json<Load>, Problem> {
    let spool = receive(&pool.ingest, headers, body).await?;
    let turn = app.loading.clone().acquire_owned().await.map_err(Problem::internal)?;
    blocking(move || {
        let _turn = turn;
        pool.ingest.load(&request, spool).map(Json)
    })
    .await
}

async fn receive(ingest: &Ingest, headers: &HeaderMap, body: Body) -> Result<Spool, Problem> {
    let limit = ingest.max_body_mib;
    let check = |length: u64| Spool::check_size(length, limit).map_err(Error::from);
    check(headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(0))?;
    let (mut spool, mut chunks, mut length) = (Spool::new(&ingest.spool), body.into_data_stream(), 0);
    let end = Instant::now() + LONGEST_UPLOAD;
    loop {
        let next = timeout_at(end.min(Instant::now() + LONGEST_SILENCE), chunks.next()).await;
        let next = next.map_err(|_| Problem::too_slow("the body stopped arriving; send it again"))?;
        let Some(chunk) = next else { return Ok(spool) };
        let chunk = chunk.map_err(|_| Problem::body_broke_off())?;
        length += chunk.len() as u64;
        check(length)?;
        // The file is never synced, so this is a copy in memory and needs no thread of its own.
        spool.append(&chunk).map_err(Error::from)?;
    }
}
