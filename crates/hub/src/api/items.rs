//! Canonical items.

use axum::Json;
use duebridge_config::Invalid;
use duebridge_http_server::{Page, Paging, Params, PathParams, Problem, blocking};
use duebridge_model::{ItemTypeId, KEY_SEPARATOR, TypeId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::app::{InPool, PoolPath, on_own_thread, position};
use crate::erase::Erasure;
use crate::items::{Filter, ItemView};
use crate::load::Load;
use crate::pool::Pool;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TypePath {
    /// One of the model's item types.
    #[param(example = "customer")]
    r#type: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct KeyPath {
    /// With `|` between its parts.
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ByStatus {
    /// Only items with such a row at some target, or only deleted ones.
    status: Option<Filter>,
}

fn item_type(pool: &Pool, path: &TypePath) -> Result<ItemTypeId, Problem> {
    position("item type", &path.r#type, pool.items.model().items.iter().map(|item| item.name.as_str()))
        .map(ItemTypeId::at)
}

/// List items in the order of their keys
#[utoipa::path(
    get, path = "/api/pools/{pool}/items/{type}", tag = "items", params(PoolPath, TypePath, ByStatus, Paging),
    responses((status = 200, description = "A page", body = Page<ItemView>)),
)]
pub(super) async fn list_items(
    InPool(pool): InPool,
    PathParams(path): PathParams<TypePath>,
    Params(ByStatus { status }): Params<ByStatus>,
    paging: Paging,
) -> Result<Json<Page<ItemView>>, Problem> {
    let (item_type, after) = (item_type(&pool, &path)?, paging.position::<String>()?);
    blocking(move || {
        pool.views
            .list(item_type, status, after.as_deref(), paging.limit())
            .map(|(items, has_next)| Json(Page::of(items, has_next)))
    })
    .await
}

/// Show one item, with the load that set each attribute and its state at each target
#[utoipa::path(
    get, path = "/api/pools/{pool}/items/{type}/{key}", tag = "items", params(PoolPath, TypePath, KeyPath),
    responses((status = 200, description = "The item, or its tombstone", body = ItemView)),
)]
pub(super) async fn get_item(
    InPool(pool): InPool,
    PathParams(path): PathParams<TypePath>,
    PathParams(KeyPath { key }): PathParams<KeyPath>,
) -> Result<Json<ItemView>, Problem> {
    let item_type = item_type(&pool, &path)?;
    let item = blocking(move || pool.views.one(item_type, &key)).await?;
    item.map(Json).ok_or(Problem::not_found("no item has this key; it may be set aside, or not composed yet"))
}

/// Delete an item
///
/// The delete is versioned above all that is stored or queued, and needs no composition.
#[utoipa::path(
    delete, path = "/api/pools/{pool}/items/{type}/{key}", tag = "items", params(PoolPath, TypePath, KeyPath),
    responses(
        (status = 200, description = "The delete, as a load", body = Load),
        (status = 409, description = "A composition has not ended in time"),
    ),
)]
pub(super) async fn delete_item(
    InPool(pool): InPool,
    PathParams(path): PathParams<TypePath>,
    PathParams(KeyPath { key }): PathParams<KeyPath>,
) -> Result<Json<Load>, Problem> {
    let item_type = item_type(&pool, &path)?;
    let keys = pool.items.spellings(item_type, &key);
    let delete =
        move || keys.iter().find_map(|key| pool.deletes.delete(item_type, key).transpose()).transpose();
    on_own_thread(delete)
        .await?
        .map(Json)
        .ok_or(Problem::not_found("no item has this key, and nothing was deleted"))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Unlisted {
    /// The item's own, and those of the items that were erased with it.
    keys: u64,
}

fn spellings(pool: &Pool, item_type: ItemTypeId, key: &str) -> Result<Vec<String>, Invalid> {
    let is_key = |key: &String| !key.is_empty() && !key.chars().any(|c| c.is_control() && c != KEY_SEPARATOR);
    let keys = pool.items.spellings(item_type, key.trim());
    let are_keys = !keys.is_empty() && keys.iter().all(is_key);
    are_keys
        .then_some(keys)
        .ok_or_else(|| Invalid::at("key", "must be 1 to 255 bytes without control characters"))
}

/// Erase an item and those below it from the pool, its loads and its targets
///
/// Its key stays on a list, and later loads drop its raw items. An unknown key is listed all the same.
#[utoipa::path(
    post, path = "/api/pools/{pool}/erasures/{type}/{key}", tag = "items", params(PoolPath, TypePath, KeyPath),
    responses(
        (status = 200, description = "It is gone", body = Erasure),
        (status = 409, description = "Other work has not ended in time"),
        (status = 503, description = "A target has not deleted its rows; send the request again"),
    ),
)]
pub(super) async fn erase(
    InPool(pool): InPool,
    PathParams(path): PathParams<TypePath>,
    PathParams(KeyPath { key }): PathParams<KeyPath>,
) -> Result<Json<Erasure>, Problem> {
    let item_type = item_type(&pool, &path)?;
    let keys = spellings(&pool, item_type, &key)?;
    on_own_thread(move || pool.erasures.erase(item_type, &keys).map(Json)).await
}

/// Take a key off the list of the erased, so that its source can send it again
#[utoipa::path(
    delete, path = "/api/pools/{pool}/erasures/{type}/{key}", tag = "items", params(PoolPath, TypePath, KeyPath),
    responses(
        (status = 200, description = "It is off the list", body = Unlisted),
        (status = 409, description = "A composition has not ended in time"),
    ),
)]
pub(super) async fn undo_erasure(
    InPool(pool): InPool,
    PathParams(path): PathParams<TypePath>,
    PathParams(KeyPath { key }): PathParams<KeyPath>,
) -> Result<Json<Unlisted>, Problem> {
    let item_type = item_type(&pool, &path)?;
    let keys = spellings(&pool, item_type, &key)?;
    match on_own_thread(move || pool.erasures.undo(item_type, &keys)).await? {
        0 => Err(Problem::not_found("no erasure was asked for with this key")),
        keys => Ok(Json(Unlisted { keys })),
    }
}
