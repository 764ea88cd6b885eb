use axum::Json;
use axum::http::StatusCode;
use duebridge_http_server::{JsonBody, Page, Paging, Params, PathParams, Problem, RawBody};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::caller::{Caller, Deferred};
use crate::{Action, Variant, VariantVersion};

/// Lists the variants.
#[utoipa::path(get, path = "/api/variants", tag = "variants", params(Paging), responses(
    (status = 200, body = Page<VariantVersion>, description = "The newest version of each"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn list_variants(
    caller: Caller,
    paging: Paging,
) -> Result<Json<Page<VariantVersion>>, Problem> {
    caller.call(move |app, actor| app.variants.list(actor, &paging)).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Which {
    /// The newest, if left out.
    version: Option<u32>,
}

/// Reads a variant, with its versions and its users.
#[utoipa::path(get, path = "/api/variants/{name}", tag = "variants", params(("name" = String, Path), Which), responses(
    (status = 200, body = Variant, description = "One version"),
    (status = 403, description = "Needs an employee or viewer"),
))]
pub(super) async fn get_variant(
    caller: Caller,
    PathParams(name): PathParams<String>,
    Params(which): Params<Which>,
) -> Result<Json<Variant>, Problem> {
    caller.call(move |app, actor| app.variants.get(actor, &name, which.version)).await.map(Json)
}

/// Other fields are ignored, so that a variant can be sent back as it was read.
#[derive(Deserialize, ToSchema)]
pub(super) struct VariantRequest {
    /// The text of the model file.
    #[schema(example = "extends = \"s4-fica\"\n")]
    model: String,
}

/// Checks a model file and adds it as the next version.
///
/// The body is the file itself, or JSON that holds it. The newest version's text adds nothing.
#[utoipa::path(put, path = "/api/variants/{name}", tag = "variants", params(("name" = String, Path)),
    request_body(content((VariantRequest = "application/json"), (String = "text/plain"))),
    responses(
        (status = 200, body = Variant, description = "The newest version"),
        (status = 201, body = Variant, description = "The first version of a new variant"),
        (status = 403, description = "Needs an employee"),
        (status = 422, description = "The model does not compile; `line` and `column` say where"),
    ),
)]
pub(super) async fn put_variant(
    caller: Caller,
    PathParams(name): PathParams<String>,
    body: Deferred<RawBody>,
) -> Result<(StatusCode, Json<Variant>), Problem> {
    caller.actor.may(Action::Edit)?;
    let RawBody(body) = body?;
    // No TOML file starts with a brace.
    let model =
        match duebridge_text::decode(&body, None).map_err(|error| Problem::malformed(error.to_string()))? {
            text if text.trim_start().starts_with('{') => JsonBody::<VariantRequest>::parse(&body)?.0.model,
            text => text,
        };
    let (variant, added) = caller.call(move |app, actor| app.variants.put(actor, &name, &model)).await?;
    Ok((if added && variant.this.version == 1 { StatusCode::CREATED } else { StatusCode::OK }, Json(variant)))
}
