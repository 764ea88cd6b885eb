//! The ways in.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use duebridge_config::Invalid;
use duebridge_formats::{
    Conventions, DateOrder, DecimalMark, ListHints, Quoting, Separator, Soap, Spool, Text, same_name,
};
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
    /// Whether quotes enclose values, or are text as in SAP's lists.
    quoting: Option<Quoting>,
    /// `tab` or one punctuation mark. It takes the place of the pool's.
    #[param(value_type = Option<String>, pattern = "^(tab|[!#-/:-@\\[-`{-~])$")]
    separator: Option<Separator>,
    /// The line of the header, from 1. It takes the place of the pool's.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 4294967295_u32)]
    header_line: Option<NonZero<u32>>,
}

/// Load CSV, a list saved from SAP, a workbook, a JSON array or JSON Lines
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
        (status = 415, description = "A format that is not read"),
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
    let request = request(&pool, feed, Some(raw_type), hints, &headers)?;
    let _arriving = pool.arrivals.begin();
    let body = receive(&pool.ingest, &headers, body).await?;
    in_turn(&app, move || pool.ingest.load(&request, &mut body.unpacked()?).map(Json)).await
}

/// Load IDoc XML, one IDoc or many
///
/// An IDoc that was loaded before is acknowledged and changes nothing. One of an unknown type is set aside.
/// A SOAP envelope is answered with one: an `IdocAssign` for each IDoc, or a fault.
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
) -> Response {
    let mut soap = announced_soap(&headers);
    let _arriving = pool_of(&app, &feed).ok().map(|pool| pool.arrivals.begin());
    let load = async {
        // The body is read first, so that every error can be answered in its kind.
        let any_pool = app.pools.first().ok_or_else(|| Problem::not_found("the hub has no pool"))?;
        let body = receive(&any_pool.ingest, &headers, body).await?;
        let mut body = in_turn(&app, move || Ok(body.unpacked()?)).await?;
        soap = Soap::of(&mut body).map_err(Error::from)?;
        let pool = pool_of(&app, &feed)?;
        let request = request(&pool, feed, None, Hints::default(), &headers)?;
        in_turn(&app, move || {
            let load = pool.ingest.load(&request, &mut body)?;
            let Some(soap) = soap else { return Ok(Json(load).into_response()) };
            let answer =
                soap.response(&mut Text::decode(&mut body, request.charset.as_deref())?, load.load_id)?;
            Ok(([(CONTENT_TYPE, soap.content_type())], answer).into_response())
        })
        .await
    };
    match (load.await, soap) {
        (Err(problem), Some(soap)) => soap_fault(soap, &problem),
        (answer, _) => answer.into_response(),
    }
}

/// Test the connection, as SAP does before it sends
#[utoipa::path(
    get, path = "/api/data-feeds/{feed}/idocs", tag = "loads",
    params(("feed" = String, Path, example = "erp")),
    responses((status = 200, description = "The token and the feed are right", body = String)),
)]
pub(super) async fn test_connection(
    State(app): State<Arc<HubApp>>,
    PathParams(feed): PathParams<String>,
) -> Result<&'static str, Problem> {
    pool_of(&app, &feed).map(|_| "This feed takes IDoc XML by POST.\n")
}

/// The version of SOAP that the headers name. It counts until the body can be looked at.
fn announced_soap(headers: &HeaderMap) -> Option<Soap> {
    match headers.get(CONTENT_TYPE) {
        Some(kind) if kind.as_bytes().starts_with(b"application/soap+xml") => Some(Soap::V12),
        _ => headers.contains_key("soapaction").then_some(Soap::V11),
    }
}

fn soap_fault(soap: Soap, problem: &Problem) -> Response {
    let is_senders = problem.status().is_client_error() && problem.status() != StatusCode::CONFLICT;
    // SOAP 1.1 has one status for all faults.
    let status = match soap {
        Soap::V12 if is_senders => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, [(CONTENT_TYPE, soap.content_type())], soap.fault(is_senders, problem.detail())).into_response()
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
    Hints { decimal_mark, date_order, quoting, separator, header_line }: Hints,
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
    let hints = ListHints {
        separator: separator.or(pool.config.separator),
        header_line: header_line.or(pool.config.header_line),
        quoting: quoting.or(pool.config.quoting),
    };
    let list_charset = pool.config.encoding.clone();
    Ok(Request { feed, raw_type, conventions, hints, charset, list_charset, idempotency_key })
}

/// Runs work on a body once few enough others are at it.
async fn in_turn<T: Send + 'static>(
    app: &HubApp,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Problem> {
    let turn = app.loading.clone().acquire_owned().await.map_err(Problem::internal)?;
    blocking(move || {
        let _turn = turn;
        work()
    })
    .await
}

async fn receive(ingest: &Ingest, headers: &HeaderMap, body: Body) -> Result<Spool, Problem> {
    let mut spool = Spool::new(&ingest.spool, ingest.max_body_mib);
    let announced = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    spool.check_room(announced.unwrap_or(0)).map_err(Error::from)?;
    let mut chunks = body.into_data_stream();
    let end = Instant::now() + LONGEST_UPLOAD;
    loop {
        let next = timeout_at(end.min(Instant::now() + LONGEST_SILENCE), chunks.next()).await;
        let next = next.map_err(|_| Problem::too_slow("the body stopped arriving; send it again"))?;
        let Some(chunk) = next else { return Ok(spool) };
        let chunk = chunk.map_err(|_| Problem::body_broke_off())?;
        spool.check_room(spool.size() + chunk.len() as u64).map_err(Error::from)?;
        // The file is never synced, so this is a copy in memory and needs no thread of its own.
        spool.append(&chunk).map_err(Error::from)?;
    }
}
