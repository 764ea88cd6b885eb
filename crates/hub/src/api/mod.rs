//! The HTTP API.

mod access;
mod app;
mod feeds;
mod history;
mod items;
mod journal;
mod pools;
mod replays;

use std::sync::Arc;

use axum::Router;
use duebridge_http_server::Service;
use duebridge_secrets::TokenSecret;
use tokio::sync::Semaphore;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::pool::Pools;

/// Each takes a processor and a few megabytes, so more would gain nothing.
const LOADS_AT_ONCE: usize = 8;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Duebridge hub",
        description = "Loads files and IDocs, composes them into items, and publishes those. \
                       The token goes as Bearer, or as the password of Basic."
    ),
    components(schemas(
        duebridge_formats::DecimalMark,
        duebridge_formats::DateOrder,
        duebridge_formats::Quoting,
        crate::items::Filter
    ))
)]
struct Api;

pub(crate) fn router(pools: Arc<Pools>, token: &TokenSecret) -> Router {
    let app =
        Arc::new(app::HubApp { pools: pools.all.clone(), loading: Semaphore::new(LOADS_AT_ONCE).into() });
    let routes = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(feeds::load_items))
        .routes(routes!(feeds::load_idocs, feeds::test_connection))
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
        .routes(routes!(journal::list_versions))
        .routes(routes!(pools::resend))
        .routes(routes!(pools::purge))
        .routes(routes!(pools::dismiss))
        .routes(routes!(replays::replay))
        .routes(routes!(items::erase, items::undo_erasure))
        .route_layer(axum::middleware::from_fn_with_state(access::Token::new(token), access::check))
        .with_state(app.clone());
    let registry = pools.metrics.registry();
    let refresh = move || {
        Ok(pools
            .all
            .iter()
            .try_for_each(|pool| pool.status().map(|status| pools.metrics.refresh(&status)))?)
    };
    // All pools share one store, so one read tells whether it answers.
    let health = move || app.pools.iter().take(1).try_for_each(|pool| Ok(pool.queue.is_empty().map(drop)?));
    Service::new(routes).metrics(registry, refresh).health(health).into_router()
}
