use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::json;

use crate::world::*;

#[test]
fn a_file_as_excel_saves_it_reaches_the_loader() {
    let world = World::new();
    let file = b"Kunden\r\n\r\nCustomer;Name;Credit Limit;customer_since;Notiz\r\n0001001;M\xfcller;1.234,5;31.03.2026;x\r\n";
    let (status, load) = world.send("POST", ROWS, &[], file);
    assert_eq!((status, pick(&load, "load_id count ignored_columns")), (200, json!([1, 1, ["Notiz"]])));
    world.settle();
    assert_eq!(
        pick(&world.debtor(1001), "name credit_limit customer_since"),
        json!(["Müller", "1234.50", "2026-03-31"])
    );
}

#[test]
fn a_refused_body_names_line_and_cause_and_loads_nothing() {
    let world = World::new();
    for (path, body, expected) in [
        (ROWS, "customer,name\n1,a\n2,\"b", json!([400, "malformed", 3, null])),
        (ROWS, "customer;credit_limit\n1;1.234\n", json!([422, "ambiguous", 2, "credit_limit"])),
        (ROWS, "PK\u{3}\u{4}", json!([415, "unsupported_format", null, null])),
        (IDOCS, "<DEBMAS07><IDOC/>\n<IDOC>", json!([400, "malformed", 2, null])),
        ("/api/data-feeds/epr/idocs", "", json!([404, "not_found", null, null])),
    ] {
        let (_, problem) = world.send("POST", path, &[], body.as_bytes());
        assert_eq!(pick(&problem, "status code line field"), expected, "{problem}");
    }
    assert_eq!(world.list("/loads", "load_id"), json!([]));
    assert_eq!(pick(&world.compose(), "raw_items pending set_aside"), json!([0, 0, 0]));

    world.ok("POST", &format!("{ROWS}?decimal_mark=comma"), "customer;credit_limit\n1;1.234\n");
    world.settle();
    assert_eq!(world.debtor(1)["credit_limit"], "1234.00");
}

#[test]
fn a_value_that_cannot_be_read_sets_only_its_row_aside() {
    let world = World::new();
    let load = world.load("customer,name,credit_limit\n1,a,5\n2,b,lots\n,c,5\n4.0,d,5\n5,e,5\n");
    assert_eq!(pick(&load, "count set_aside"), json!([5, 3]));
    assert_eq!(
        load["errors"][0],
        json!({"line": 3, "reason": "`credit_limit` is not a number of at most 28 digits"})
    );
    assert_eq!(world.list("/set-aside", "text"), json!(["2,b,lots", ",c,5", "4.0,d,5"]));
    assert_eq!(pick(&world.compose(), "raw_items pending set_aside"), json!([2, 0, 3]));
    assert_eq!(world.list("/items/customer", "key"), json!(["1", "5"]));
}

#[test]
fn an_idempotency_key_gives_the_first_answer_and_one_load() {
    let world = World::new();
    let send = |body: &str| world.send("POST", ROWS, &[("idempotency-key", "k1")], body.as_bytes());
    let answers: Vec<_> = std::thread::scope(|scope| {
        let racing: Vec<_> = (0..6).map(|_| scope.spawn(|| send("customer,name\n1,old\n"))).collect();
        racing.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(answers.iter().all(|answer| answer.0 == 200 && *answer == answers[0]), "{answers:?}");
    world.load("customer,name\n1,new\n");
    assert_eq!(send("customer,name\n1,old\n"), answers[0]);
    assert_eq!(send("customer,name\n1,other\n").1["code"], "key_reused");
    assert_eq!(world.compose()["raw_items"], 2);
    assert_eq!(world.get("/items/customer/1")["attributes"]["name"]["value"], "new");
}

fn raw_request(world: &World, rest: &str) -> String {
    let mut stream = TcpStream::connect(world.url().strip_prefix("http://").unwrap()).unwrap();
    write!(
        stream,
        "POST {ROWS} HTTP/1.1\r\nhost: hub\r\nconnection: close\r\nauthorization: Bearer {TOKEN}\r\n{rest}"
    )
    .unwrap();
    if rest.ends_with("cut") {
        stream.shutdown(Shutdown::Write).unwrap();
    }
    let mut reply = String::new();
    let _ = stream.read_to_string(&mut reply);
    reply
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_body_that_breaks_off_or_is_too_large_loads_nothing() {
    let world = World::with(|world| world.config["max_body_mib"] = json!(1));
    let large = format!("customer,name\n{}", "1,a\n".repeat(300_000));
    assert!(
        !raw_request(&world, "content-length: 99\r\n\r\ncustomer,name\n1,cut").starts_with("HTTP/1.1 200")
    );
    assert!(raw_request(&world, "content-length: 9999999999\r\n\r\n").starts_with("HTTP/1.1 413"));
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{large}\r\n0\r\n\r\n", large.len());
    assert!(raw_request(&world, &chunked).starts_with("HTTP/1.1 413"));
    assert_eq!(world.send("POST", ROWS, &[], &gzip(&large)).0, 413);
    let small = gzip("customer,name\n1,a\n");
    assert_eq!(world.send("POST", ROWS, &[], &small[..small.len() - 4]).0, 400);
    assert_eq!(world.list("/loads", "load_id"), json!([]));
    assert_eq!(world.send("POST", ROWS, &[], &small).1["count"], 1);
}

#[test]
fn a_large_load_that_fails_at_its_end_leaves_nothing() {
    let world = World::new();
    let unknown = format!("<IDOC><EDI_DC40/>{}</IDOC>", "x".repeat(200_000));
    assert_eq!(world.send("POST", IDOCS, &[], format!("<A>{}", unknown.repeat(30)).as_bytes()).0, 400);
    let store = duebridge_storage::open_read_only(&world.path().join("data"), None, "hub").unwrap().store;
    for space in ["set-aside", "staged", "chunks", "queue", "loads"] {
        assert_eq!(store.scan(&format!("hub/customers/{space}"), "", None, 1).unwrap(), []);
    }
    assert_eq!(world.ok("POST", IDOCS, format!("<A>{}</A>", unknown.repeat(30)))["set_aside"], 30);
    assert_eq!(store.scan("hub/customers/set-aside", "", None, 99).unwrap().len(), 30);
    assert_eq!(store.scan("hub/customers/staged", "", None, 1).unwrap(), []);
}

#[test]
fn history_goes_after_the_retention_but_a_waiting_load_and_all_memory_stay() {
    let mut world = World::new();
    let idoc = crate::idocs::debmas(7, "20260101120000", "<KUNNR>7</KUNNR><NAME1>n</NAME1>");
    world.ok("POST", IDOCS, &idoc);
    world.load("customer,deleted,changed_at\n1,X,2026-01-02T00:00:00Z\n,,bad\n");
    world.settle();
    world.load("customer,name,changed_at\n1,older,2026-01-01T00:00:00Z\n");

    world = world.started();
    assert_eq!(world.list("/loads", "load_id"), json!([3, 2, 1]));
    world.config["retention_days"] = json!(0);
    world = world.started();
    eventually("the history is gone", || world.list("/loads", "load_id") == json!([3]));
    for list in ["/compositions", "/publications", "/set-aside"] {
        assert_eq!(world.list(list, "id"), json!([]));
    }
    assert_eq!(world.ok("POST", IDOCS, &idoc)["duplicates"], 1);
    assert_eq!(world.compose()["raw_items"], 1);
    assert_eq!(world.list("/items/customer", "key"), json!(["7"]));
}

#[test]
fn a_pool_states_what_its_lists_leave_open_and_the_answer_counts_every_line() {
    let world = World::with(|world| {
        let pool = &mut world.config["pools"]["customers"];
        (pool["separator"], pool["header_line"], pool["encoding"]) =
            (json!("#"), json!(3), json!("windows-1250"));
    });
    let file = b"2026#Export\n-----\ncustomer#city\n1#\xa3\xf3d\x9f\n\n*#\n";
    let (_, load) = world.send("POST", ROWS, &[], file);
    assert_eq!(pick(&load, "count set_aside"), json!([2, 1]), "{load}");
    assert_eq!(load["skipped_lines"], json!({"titles": 1, "headers": 1, "rules": 1, "empty": 1}));
    assert_eq!(world.send("POST", ROWS, &[("content-type", "text/csv; charset=utf-8")], file).0, 400);
    world.load(json!({"customer": 2, "city": "Łódź"}));
    world.settle();
    assert_eq!([&world.debtor(1)["city"], &world.debtor(2)["city"]], ["Łódź"; 2]);
}

#[test]
fn a_pools_hints_overrule_nothing_that_a_file_shows() {
    let world = World::with(|world| {
        let pool = &mut world.config["pools"]["customers"];
        (pool["header_line"], pool["encoding"]) = (json!(3), json!("windows-1250"));
    });
    let file = "Title\n\ncustomer;city\n1;Köln\n";
    assert_eq!(world.load(file)["encoding"], "UTF-8");
    assert_eq!(
        world.send("POST", ROWS, &[("content-type", "text/csv; charset=iso-8859-1")], file.as_bytes()).0,
        400
    );
    let (status, problem) = world.send("POST", ROWS, &[], b"customer;name\n6;A\ncustomer;name\n7;B\n");
    assert_eq!((status, &problem["line"]), (422, &json!(2)));
}
