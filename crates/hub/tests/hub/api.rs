use std::path::Path;

use serde_json::json;

use crate::world::*;

#[test]
fn every_route_needs_the_token_as_bearer_or_as_the_password_of_basic() {
    let world = World::new();
    let document = world.ok("GET", "/api/openapi.json", "");
    let basic = |password| format!("Basic {}", duebridge_secrets::basic_credentials("any", password));
    let mut routes = 0;
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.replace("{pool}", "customers").replace("{feed}", "erp").replace(['{', '}'], "");
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let status = |given: &str| world.send(&method, &path, &[("authorization", given)], b"").0;
            assert_eq!(["", "Bearer wrong", TOKEN, &basic("wrong")].map(status), [401; 4], "{method} {path}");
            assert_ne!(status(&basic(TOKEN)), 401, "{method} {path}");
            routes += 1;
        }
    }
    assert_eq!(routes, 24);
    assert_eq!(world.send("GET", "/healthz", &[("authorization", "")], b"").0, 200);
}

#[test]
fn a_wrong_name_or_option_is_refused_with_the_right_one() {
    let world = World::new();
    for (method, path, body, status, hint) in [
        ("POST", "/api/pools/costumers/compositions", "", 404, "`customers`"),
        ("POST", "/api/data-feeds/erp/items/customer_rows", "", 404, "`customer_row`"),
        ("GET", "/api/pools/customers/items/customers", "", 404, "`customer`"),
        ("GET", "/api/pools/customers/items/customer?status=hold", "", 422, "held"),
        ("POST", "/api/pools/customers/publications?target=loder", "", 422, "`loader`"),
        (
            "POST",
            "/api/pools/customers/publications",
            r#"{"allow_mass_removals": true}"#,
            422,
            "allow_mass_removal`",
        ),
        ("GET", "/api/pools/customers/loads?cursor=x", "", 422, "`next`"),
        ("GET", "/api/pools/customers/loads/9", "", 404, "retention"),
    ] {
        let (found, problem) = world.send(method, path, &[], body.as_bytes());
        assert!(found == status && problem["detail"].as_str().unwrap().contains(hint), "{path}: {problem}");
    }
}

#[test]
fn histories_are_paged_newest_first() {
    let world = World::new();
    for number in 0..5 {
        world.load(customer(number, "n"));
        world.settle();
    }
    for (list, id) in [("/loads", "load_id"), ("/compositions", "id"), ("/publications", "id")] {
        assert_eq!(world.list(list, id), json!([5, 4, 3, 2, 1]));
    }
    assert_eq!(pick(&world.get("/compositions/2"), "status first_load_id"), json!(["completed", 2]));
}

#[test]
fn metrics_show_what_was_done_and_what_is_left() {
    let world = World::with(|world| world.config["targets"]["loader"]["intermediate_states"] = json!("hold"));
    world.load(json!([customer(1, "n"), {"customer": 2}, {"name": "no key"}]));
    world.settle();
    world.load(customer(3, "n"));
    let metrics = world.ok("GET", "/metrics", "");
    for line in [
        r#"raw_items_total{pool="customers",outcome="set_aside"} 1"#,
        r#"rows_total{pool="customers",target="loader",outcome="stored"} 1"#,
        r#"pending_raw_items{pool="customers"} 1"#,
        r#"undelivered_rows{pool="customers",target="loader",status="held"} 1"#,
        r#"target_up{pool="customers",target="loader"} 1"#,
    ] {
        assert!(metrics.as_str().unwrap().contains(&format!("duebridge_hub_{line}\n")), "{line}");
    }
}

#[test]
fn the_checked_in_openapi_document_is_the_one_served() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/hub.openapi.json");
    let served = format!("{:#}\n", World::new().ok("GET", "/api/openapi.json", ""));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, &served).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == served,
        "if the change is meant, set UPDATE_SNAPSHOTS=1"
    );
}
