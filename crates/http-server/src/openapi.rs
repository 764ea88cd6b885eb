use serde_json::{Value, json};
use utoipa::openapi::OpenApi;

use crate::problem::{Document, MEDIA_TYPE};

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Document)))]
struct Shared;

/// The document that `/api/openapi.json` serves: the routes' own, with bearer authentication and the
/// refusals that follow from an operation's shape. Any error that a route lists is a problem document.
pub(crate) fn document(mut routes: OpenApi) -> Value {
    routes.merge(<Shared as utoipa::OpenApi>::openapi());
    let mut document = json!(routes);
    document["components"]["securitySchemes"]["bearer"] = json!({"type": "http", "scheme": "bearer"});
    if document["security"].is_null() {
        document["security"] = json!([{"bearer": []}]);
    }
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    let operations = paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut());
    operations.filter(|operation| operation.get("responses").is_some()).for_each(add_refusals);
    document
}

fn add_refusals(operation: &mut Value) {
    let takes = |place: &str| {
        operation["parameters"].as_array().is_some_and(|all| all.iter().any(|p| p["in"] == place))
    };
    let (path, query, body) = (takes("path"), takes("query"), operation.get("requestBody").is_some());
    let refusals = [
        (body || query, "400", "The request cannot be parsed"),
        (true, "401", "The token is missing or not valid"),
        (path, "404", "There is nothing of that name"),
        (body, "408", "The body took too long to arrive"),
        (body, "413", "The body is too large"),
        (body || query, "422", "A field is not valid"),
        (true, "503", "The server cannot use its storage"),
    ];
    let Some(responses) = operation["responses"].as_object_mut() else { return };
    for (_, status, description) in refusals.into_iter().filter(|(applies, ..)| *applies) {
        responses.entry(status).or_insert(json!({"description": description}));
    }
    for (_, response) in responses.iter_mut().filter(|(status, _)| status.starts_with(['4', '5'])) {
        response["content"] = json!({MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}});
    }
    responses.sort_keys();
}
