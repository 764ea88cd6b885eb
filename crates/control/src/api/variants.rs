use axum::Json;
use axum::http::StatusCode;
use duebridge_http_server::{JsonBody, Page, Paging, Params, PathParams, Problem, RawBody};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::caller::{Caller, Deferred};
use crate::{Action, RolloutStep, Variant, VariantVersion};

/// Lists the variants.
#[utoipa::path(get, path = "/api/variants", tag = "variants", params(Paging), responses(
    (status = 200, body = Page<VariantVersion>, description = "The live version of each"),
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
    /// The one in use, if left out.
    pub version: Option<u32>,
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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct How {
    /// Only stage the version. Without it, the version is live at once.
    stage: Option<bool>,
}

/// Checks a model file, runs its examples, and adds it as the next version.
///
/// The body is the file itself, or JSON that holds it. The live version's text adds nothing.
#[utoipa::path(put, path = "/api/variants/{name}", tag = "variants", params(("name" = String, Path), How),
    request_body(content((VariantRequest = "application/json"), (String = "text/plain"))),
    responses(
        (status = 200, body = Variant, description = "The version with this text"),
        (status = 201, body = Variant, description = "The first version of a new variant"),
        (status = 403, description = "Needs an employee"),
        (status = 422, description = "The model does not compile, or fails an example; `line` and `column` say where"),
    ),
)]
pub(super) async fn put_variant(
    caller: Caller,
    PathParams(name): PathParams<String>,
    how: Deferred<Params<How>>,
    body: Deferred<RawBody>,
) -> Result<(StatusCode, Json<Variant>), Problem> {
    caller.actor.may(Action::Edit)?;
    let (Params(how), RawBody(body)) = (how?, body?);
    // No TOML file starts with a brace.
    let model =
        match duebridge_text::decode(&body, None).map_err(|error| Problem::malformed(error.to_string()))? {
            text if text.trim_start().starts_with('{') => JsonBody::<VariantRequest>::parse(&body)?.0.model,
            text => text,
        };
    let (variant, added) = caller
        .call(move |app, actor| match how.stage {
            Some(true) => app.variants.stage(actor, &name, &model),
            _ => app.variants.put(actor, &name, &model),
        })
        .await?;
    Ok((if added && variant.this.version == 1 { StatusCode::CREATED } else { StatusCode::OK }, Json(variant)))
}

/// Gives the staged version to one data handler or takes it back, promotes or discards it, or rolls the live one back.
#[utoipa::path(post, path = "/api/variants/{name}/rollout", tag = "variants", params(("name" = String, Path)),
    request_body = RolloutStep,
    responses(
        (status = 200, body = Variant, description = "The version that is live now"),
        (status = 403, description = "Needs an employee"),
        (status = 409, description = "The version is not at the stage that this step needs"),
    ),
)]
pub(super) async fn roll_out(
    caller: Caller,
    PathParams(name): PathParams<String>,
    body: Deferred<JsonBody<RolloutStep>>,
) -> Result<Json<Variant>, Problem> {
    caller.actor.may(Action::Edit)?;
    let JsonBody(step) = body?;
    caller.call(move |app, actor| app.variants.roll_out(actor, &name, &step)).await.map(Json)
}
