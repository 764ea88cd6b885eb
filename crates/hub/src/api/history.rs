//! What has happened in a pool.

use std::sync::Arc;

use axum::Json;
use duebridge_http_server::{Page, Paging, Params, PathParams, Problem, blocking};
use serde::Deserialize;
use utoipa::IntoParams;

use super::app::{InPool, PoolPath};
use crate::compose::Composition;
use crate::error::Error;
use crate::history::Entry;
use crate::load::Load;
use crate::pool::Pool;
use crate::publication::Publication;
use crate::set_aside::{self, SetAside};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct IdPath {
    id: u64,
}

async fn list<T: Entry + Send + 'static>(pool: Arc<Pool>, paging: Paging) -> Result<Json<Page<T>>, Problem> {
    let below = paging.position()?;
    blocking(move || {
        let entries =
            pool.history.entries::<T>(below).take(paging.limit() + 1).collect::<Result<Vec<_>, Error>>();
        entries.map(|entries| Json(paging.page(entries.into_iter().map(|entry| (entry.number().id, entry)))))
    })
    .await
}

async fn one<T: Entry + Send + 'static>(pool: Arc<Pool>, id: u64) -> Result<Json<T>, Problem> {
    blocking(move || pool.history.entry(id)).await?.map(Json).ok_or_else(|| {
        Problem::not_found(format!(
            "the pool's {} have no number {id}, or it is past the retention",
            T::KEYSPACE.name()
        ))
    })
}

/// List the loads, newest first
#[utoipa::path(
    get, path = "/api/pools/{pool}/loads", tag = "loads", params(PoolPath, Paging),
    responses((status = 200, description = "A page", body = Page<Load>)),
)]
pub(super) async fn list_loads(InPool(pool): InPool, paging: Paging) -> Result<Json<Page<Load>>, Problem> {
    list(pool, paging).await
}

/// Show one load
#[utoipa::path(
    get, path = "/api/pools/{pool}/loads/{id}", tag = "loads", params(PoolPath, IdPath),
    responses((status = 200, description = "The load", body = Load)),
)]
pub(super) async fn get_load(InPool(pool): InPool, path: PathParams<IdPath>) -> Result<Json<Load>, Problem> {
    one(pool, path.0.id).await
}

/// List the compositions, newest first
#[utoipa::path(
    get, path = "/api/pools/{pool}/compositions", tag = "compositions", params(PoolPath, Paging),
    responses((status = 200, description = "A page", body = Page<Composition>)),
)]
pub(super) async fn list_compositions(
    InPool(pool): InPool,
    paging: Paging,
) -> Result<Json<Page<Composition>>, Problem> {
    list(pool, paging).await
}

/// Show one composition
#[utoipa::path(
    get, path = "/api/pools/{pool}/compositions/{id}", tag = "compositions", params(PoolPath, IdPath),
    responses((status = 200, description = "The composition", body = Composition)),
)]
pub(super) async fn get_composition(
    InPool(pool): InPool,
    path: PathParams<IdPath>,
) -> Result<Json<Composition>, Problem> {
    one(pool, path.0.id).await
}

/// List the publications, newest first
#[utoipa::path(
    get, path = "/api/pools/{pool}/publications", tag = "publications", params(PoolPath, Paging),
    responses((status = 200, description = "A page", body = Page<Publication>)),
)]
pub(super) async fn list_publications(
    InPool(pool): InPool,
    paging: Paging,
) -> Result<Json<Page<Publication>>, Problem> {
    list(pool, paging).await
}

/// Show one publication
#[utoipa::path(
    get, path = "/api/pools/{pool}/publications/{id}", tag = "publications", params(PoolPath, IdPath),
    responses((status = 200, description = "The publication", body = Publication)),
)]
pub(super) async fn get_publication(
    InPool(pool): InPool,
    path: PathParams<IdPath>,
) -> Result<Json<Publication>, Problem> {
    one(pool, path.0.id).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OfLoad {
    /// Only those of this load.
    load_id: Option<u64>,
}

/// List the raw items that were set aside, those of the newest load first
#[utoipa::path(
    get, path = "/api/pools/{pool}/set-aside", tag = "loads", params(PoolPath, OfLoad, Paging),
    responses((status = 200, description = "A page", body = Page<SetAside>)),
)]
pub(super) async fn list_set_aside(
    InPool(pool): InPool,
    Params(OfLoad { load_id }): Params<OfLoad>,
    paging: Paging,
) -> Result<Json<Page<SetAside>>, Problem> {
    let after = paging.position::<String>()?;
    blocking(move || {
        set_aside::list(&pool.history.records, load_id, after.as_deref(), paging.limit())
            .map(|(found, has_next)| Json(Page::of(found, has_next)))
    })
    .await
}
