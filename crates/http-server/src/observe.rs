//! One log line and two metrics for each request.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Problem;
use crate::problem::Code;

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    method: &'static str,
    route: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    method: &'static str,
    route: String,
    status: u16,
}

#[derive(Clone)]
pub(crate) struct RequestMetrics {
    count: Family<Outcome, Counter>,
    seconds: Family<Route, Histogram>,
}

impl RequestMetrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            count: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
        };
        registry.register("duebridge_http_requests", "Requests answered", metrics.count.clone());
        registry.register(
            "duebridge_http_request_duration_seconds",
            "Time to answer",
            metrics.seconds.clone(),
        );
        metrics
    }
}

pub(crate) async fn observe(State(metrics): State<RequestMetrics>, request: Request, next: Next) -> Response {
    const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    // The route's pattern stands for the address, which may hold a debtor's number or a token, and
    // which would let any caller add time series without end.
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
    let start = Instant::now();
    let answer = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let mut response = answer.unwrap_or_else(|_| Problem::internal("a handler panicked").into_response());

    let (status, elapsed) = (response.status().as_u16(), start.elapsed());
    let (code, micros) = (response.extensions().get::<Code>().map(|code| code.0), elapsed.as_micros() as u64);
    // A healthy server is polled all day, and should be quiet about it.
    if status >= 400 || !matches!(method, "GET" | "HEAD") {
        tracing::info!(method, route, status, code, micros, "request");
    } else {
        tracing::debug!(method, route, status, micros, "request");
    }
    metrics.seconds.get_or_create(&Route { method, route: route.clone() }).observe(elapsed.as_secs_f64());
    metrics.count.get_or_create(&Outcome { method, route, status }).inc();

    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
