use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use axum::Json;
use duebridge_http_server::{JsonBody, Limits, Page, Paging, PathParams, Problem, Server, Service};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    number: u32,
}

/// Says <b>it</b> back.
#[utoipa::path(post, path = "/notes", request_body = Note, responses((status = 200, body = Note)))]
async fn echo(JsonBody(note): JsonBody<Note>) -> Json<Note> {
    Json(note)
}

#[utoipa::path(get, path = "/below/{top}", params(Paging), responses((status = 200, body = Page<Note>)))]
async fn below(PathParams(top): PathParams<u32>, paging: Paging) -> Result<Json<Page<Note>>, Problem> {
    assert!(top != 13, "a bug");
    let top = paging.position()?.unwrap_or(top);
    Ok(Json(paging.page((0..top).rev().map(|number| (number, Note { number })))))
}

fn start(body_time: Duration) -> Server {
    let api = OpenApiRouter::new().routes(routes!(echo)).routes(routes!(below));
    Server::start(
        "127.0.0.1:0",
        Service::new(api).limits(Limits { body_bytes: 1000, body_time }).into_router(),
    )
    .unwrap()
}

fn server() -> Server {
    start(Duration::from_secs(120))
}

fn call(server: &Server, method: &str, path: &str, body: &str) -> (u16, String) {
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(server.url() + path);
    let mut response = match method {
        "POST" => agent.run(request.body(body).unwrap()).unwrap(),
        _ => agent.run(request.body(()).unwrap()).unwrap(),
    };
    let status = response.status().as_u16();
    assert_eq!(status >= 400, response.headers()["content-type"] == "application/problem+json");
    (status, response.body_mut().read_to_string().unwrap())
}

fn begin(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    write!(stream, "POST /notes HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{text}").unwrap();
    stream
}

fn rest(stream: TcpStream) -> String {
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn every_refusal_is_a_problem_document() {
    let (server, large) = (server(), " ".repeat(8 << 20));
    for (method, path, body, status, code, field) in [
        ("GET", "/nowhere", "", 404, "not_found", None),
        ("DELETE", "/notes", "", 405, "method_not_allowed", None),
        ("POST", "/notes", "{", 400, "malformed", None),
        ("POST", "/notes", &"[".repeat(900), 400, "malformed", None),
        ("POST", "/notes", &large, 413, "too_large", None),
        ("POST", "/notes", r#"{"numbre": 1}"#, 422, "invalid", Some("numbre")),
        ("GET", "/below/x", "", 404, "not_found", None),
        ("GET", "/below/3?limit=x", "", 422, "invalid", Some("limit")),
        ("GET", "/below/3?limit=0", "", 422, "invalid", Some("limit")),
        ("GET", "/below/3?cursor=x", "", 422, "invalid", Some("cursor")),
        ("GET", "/below/13", "", 500, "internal", None),
    ] {
        let (got, text) = call(&server, method, path, body);
        let problem: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            (got, &problem["status"], &problem["code"]),
            (status, &json!(status), &json!(code)),
            "{text}"
        );
        assert_eq!(problem["field"].as_str(), field, "{text}");
    }
}

#[test]
fn a_body_of_unannounced_length_or_a_slow_one_meets_its_limit() {
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n800\r\n{}\r\n0\r\n\r\n", " ".repeat(0x800));
    assert!(rest(begin(&server(), &chunked)).starts_with("HTTP/1.1 413"));
    let hasty = start(Duration::from_millis(20));
    assert!(rest(begin(&hasty, "Content-Length: 9\r\n\r\n{")).starts_with("HTTP/1.1 408"));
}

#[test]
fn cursors_walk_a_list_once_and_end_with_null() {
    let server = server();
    let page = |query: &str| serde_json::from_str::<Value>(&call(&server, "GET", query, "").1).unwrap();
    let first = page("/below/4?limit=2");
    assert_eq!(first["items"], json!([{"number": 3}, {"number": 2}]));
    let second = page(&format!("/below/4?limit=2&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(second, json!({"items": [{"number": 1}, {"number": 0}], "next": null}));
}

#[test]
fn metrics_count_by_route_and_the_reference_escapes_its_text() {
    let server = server();
    assert_eq!(call(&server, "GET", "/healthz", "").0, 200);
    call(&server, "GET", "/below/4711", "");
    let metrics = call(&server, "GET", "/metrics", "").1;
    assert!(
        metrics
            .contains(r#"duebridge_http_requests_total{method="GET",route="/below/{top}",status="200"} 1"#)
    );
    let document: Value = serde_json::from_str(&call(&server, "GET", "/api/openapi.json", "").1).unwrap();
    assert!(
        document["paths"]["/notes"]["post"]["responses"]["413"]["content"]["application/problem+json"]
            .is_object()
    );
    assert!(document["components"]["schemas"]["FieldError"].is_object());
    assert!(call(&server, "GET", "/api/docs", "").1.contains("swagger-ui-bundle.js"));
    assert!(call(&server, "GET", "/api/docs/swagger-initializer.js", "").1.contains("/api/openapi.json"));
}

#[test]
fn a_request_under_way_is_answered_before_the_server_stops() {
    let server = server();
    let address = server.address();
    let mut stream = begin(&server, "Expect: 100-continue\r\nContent-Length: 12\r\n\r\n");
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let stopping = std::thread::spawn(|| drop(server));
    while TcpStream::connect(address).is_ok() {
        std::thread::sleep(Duration::from_millis(5));
    }
    stream.write_all(br#"{"number":7}"#).unwrap();
    assert!(rest(stream).ends_with(r#"{"number":7}"#));
    stopping.join().unwrap();
}

#[test]
fn an_answer_before_the_end_of_the_body_says_that_the_connection_closes() {
    let server = server();
    let mut stream = TcpStream::connect(server.address()).unwrap();
    let head = |path| format!("POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 12\r\n\r\n");
    let bodiless = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n";
    write!(stream, r#"{bodiless}{}{{"number":7}}{}"#, head("/notes"), head("/nowhere")).unwrap();
    let answers = rest(stream);
    let closes = answers.split("HTTP/1.1 ").skip(1).map(|it| (&it[..3], it.contains("connection: close")));
    assert_eq!(closes.collect::<Vec<_>>(), [("200", false), ("200", false), ("404", true)]);
}
