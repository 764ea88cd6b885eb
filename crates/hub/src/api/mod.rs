//! The HTTP API.

mod access;
mod feeds;
mod history;
mod items;
mod pools;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use duebridge_http_server::{PathParams, Problem, Service};
use duebridge_secrets::TokenSecret;
use serde::Deserialize;
use tokio::sync::Semaphore;
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::Error;
use crate::names;
use crate::pool::{Pool, Shared};

/// Each takes a processor and a few megabytes, so more would gain nothing.
const LOADS_AT_ONCE: usize = 8;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Duebridge hub",
        description = "Loads files and IDocs, composes them into items, and publishes those. \
                       The token goes as Bearer, or as the password of Basic."
    ),
    components(schemas(duebridge_formats::DecimalMark, duebridge_formats::DateOrder, crate::items::Filter))
)]
struct Api;

struct App {
    shared: Arc<Shared>,
    pools: Vec<Arc<Pool>>,
    loading: Arc<Semaphore>,
}

pub(crate) fn router(shared: Arc<Shared>, pools: Vec<Arc<Pool>>, token: &TokenSecret) -> Router {
    let app = Arc::new(App { shared, pools, loading: Semaphore::new(LOADS_AT_ONCE).into() });
    let routes = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(feeds::load_items))
        .routes(routes!(feeds::load_idocs))
        .routes(routes!(pools::list_pools))
        .routes(routes!(pools::get_pool))
        .routes(routes!(history::list_loads))
        .routes(routes!(history::get_load))
        .routes(routes!(history::list_set_aside))
        .routes(routes!(pools::compose, history::list_compositions))
        .routes(routes!(history::get_composition))
        .routes(routes!(pools::publish, history::list_publications))
        .routes(routes!(history::get_publication))
        .routes(routes!(items::list_items))
        .routes(routes!(items::get_item, items::delete_item))
        .routes(routes!(pools::resend))
        .routes(routes!(pools::purge))
        .route_layer(axum::middleware::from_fn_with_state(access::Token::new(token), access::check))
        .with_state(app.clone());
    let (registry, checked) = (app.shared.metrics.registry(), app.clone());
    let refresh = move || {
        Ok(app
            .pools
            .iter()
            .try_for_each(|pool| pool.status().map(|status| app.shared.metrics.refresh(&status)))?)
    };
    // All pools share one store, so one read tells whether it answers.
    let health = move || checked.pools.iter().take(1).try_for_each(|pool| Ok(pool.has_queue().map(drop)?));
    Service::new(routes).metrics(registry, refresh).health(health).into_router()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PoolPath {
    /// A pool of the settings file.
    #[param(example = "customers")]
    pool: String,
}

/// The pool that the path names.
struct InPool(Arc<Pool>);

impl FromRequestParts<Arc<App>> for InPool {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let PathParams(PoolPath { pool: name }) = PathParams::from_request_parts(parts, app).await?;
        let names = app.pools.iter().map(|pool| pool.name.as_str());
        Ok(Self(app.pools[position("pool", &name, names)?].clone()))
    }
}

/// Where a name of the path stands among the known ones.
fn position<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Result<usize, Problem> {
    names::position(what, name, known).map_err(Problem::not_found)
}

/// Runs work that may wait long for a lease or a target. The runtime's threads for blocking work are few,
/// and loads need them.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Problem> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work()))).map_err(Problem::unavailable)?;
    Ok(outcome.await.map_err(Problem::internal)??)
}
