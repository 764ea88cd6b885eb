//! The OpenAPI document as one page of HTML, with no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

pub(crate) fn page(document: &Value) -> String {
    let operations: Vec<(String, &str, &Value)> = entries(&document["paths"])
        .flat_map(|(path, methods)| {
            entries(methods).map(move |(method, it)| (method.to_uppercase(), path, it))
        })
        .filter(|(.., operation)| operation.get("responses").is_some())
        .collect();
    let title = text(&document["info"]["title"]);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("reference.css"))) }
            }
            body {
                nav aria-label="Routes" {
                    @for (method, path, operation) in &operations {
                        a href={ "#" (text(&operation["operationId"])) } { b { (method) } " " (path) }
                    }
                    a href="#schemas" { "Schemas" }
                    a href="openapi.json" { "openapi.json" }
                }
                main {
                    h1 { (title) }
                    p { (prose(&document["info"]["description"])) }
                    h2 { "Routes" }
                    @for (method, path, operation) in &operations { (route(method, path, operation)) }
                    h2 #schemas { "Schemas" }
                    @for (name, schema) in entries(&document["components"]["schemas"]) {
                        section id={ "schema-" (name) } {
                            h3 { (name) }
                            p { (prose(&schema["description"])) }
                            (fields(schema))
                        }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn route(method: &str, path: &str, operation: &Value) -> Markup {
    let parameters = items(&operation["parameters"]).map(|parameter| {
        let name = html! { code { (text(&parameter["name"])) } " " small { (text(&parameter["in"])) } };
        [name, kind(&parameter["schema"]), prose(&parameter["description"])]
    });
    let bodies = entries(&operation["requestBody"]["content"]).map(|(media, body)| {
        [
            html! { "Body " small { (media) } },
            kind(&body["schema"]),
            prose(&operation["requestBody"]["description"]),
        ]
    });
    let responses = entries(&operation["responses"]).map(|(status, response)| {
        let body = html! { @for (_, body) in entries(&response["content"]) { (kind(&body["schema"])) " " } };
        [html! { (status) }, body, prose(&response["description"])]
    });
    html! {
        section id=(text(&operation["operationId"])) {
            h3 { (method) " " (path) }
            p { (prose(&operation["summary"])) " " (prose(&operation["description"])) }
            (table("Input", parameters.chain(bodies).collect()))
            (table("Status", responses.collect()))
        }
    }
}

fn fields(schema: &Value) -> Markup {
    let rows = entries(&schema["properties"]).map(|(name, field)| {
        let required = items(&schema["required"]).any(|required| required == name);
        let label = html! { code { (name) } @if required { " " small { "required" } } };
        [label, kind(field), prose(&field["description"])]
    });
    html! {
        @if schema.get("properties").is_none() { p { (kind(schema)) } }
        (table("Field", rows.collect()))
        @for part in items(&schema["allOf"]).filter(|part| part.get("properties").is_some()) { (fields(part)) }
    }
}

fn table(first: &str, rows: Vec<[Markup; 3]>) -> Markup {
    html! {
        @if !rows.is_empty() {
            table {
                tr { th { (first) } th { "Type" } th { "Meaning" } }
                @for row in rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}

fn kind(schema: &Value) -> Markup {
    let joined = |parts: Vec<Markup>, word: &str| {
        html! {
            @for (index, part) in parts.into_iter().enumerate() { @if index > 0 { (word) } (part) }
        }
    };
    html! {
        @if let Some((_, name)) = text(&schema["$ref"]).rsplit_once('/') {
            a href={ "#schema-" (name) } { (name) }
        } @else if let Some(values) = schema["enum"].as_array() {
            (joined(values.iter().map(|value| html! { code { (text(value)) } }).collect(), ", "))
        } @else if let Some(parts) = schema["oneOf"].as_array() {
            (joined(parts.iter().map(kind).collect(), " or "))
        } @else if let Some(parts) = schema["allOf"].as_array() {
            (joined(parts.iter().map(kind).collect(), " and "))
        } @else if let Some(item) = schema.get("items") {
            "list of " (kind(item))
        } @else if let Some(names) = schema["type"].as_array() {
            (joined(names.iter().map(|name| html! { (text(name)) }).collect(), " or "))
        } @else {
            (schema["type"].as_str().unwrap_or("any"))
        }
        @if let Some(default) = schema.get("default").filter(|value| !value.is_object() && !value.is_null()) {
            br; small { "default " code { (default) } }
        }
    }
}

/// Descriptions are Markdown, of which they use only backticks.
fn prose(value: &Value) -> Markup {
    html! {
        @for (index, part) in text(value).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}
