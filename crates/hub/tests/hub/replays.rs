use duebridge_engine::store::Lease;
use serde_json::json;

use crate::idocs::debmas;
use crate::world::*;

const WITH_PHONE: &str = r#"
    extends = "customer-master"
    raw.customer_row.fields.phone = "text"
    raw.DEBMAS.fields.E1KNA1M.fields.TELF1 = "text"
    items.customer.from.customer_row.set.phone = "phone"
    items.customer.from.DEBMAS.set.phone = "TELF1"
    rows.debtors.fields.phone = "phone"
"#;

fn with_model(mut world: World, model: &str) -> World {
    world.use_model(model, &["debtors"]);
    world.started()
}

#[test]
fn a_new_field_is_filled_from_kept_loads_with_their_first_versions() {
    let world = World::new();
    world.ok(
        "POST",
        IDOCS,
        debmas(2, "20260202120000", "<KUNNR>1</KUNNR><NAME1>New</NAME1><TELF1>22</TELF1>"),
    );
    world.ok(
        "POST",
        IDOCS,
        debmas(1, "20260101120000", "<KUNNR>1</KUNNR><NAME1>Old</NAME1><TELF1>11</TELF1>"),
    );
    world.load("customer;name;phone\n2;Two;33\n3;Three;44\n4;Four;55\n");
    world.settle();
    world.ok("DELETE", &format!("{POOL}/items/customer/3"), "");
    world.load("customer,name\n2,Still queued\n");
    let world = with_model(world, WITH_PHONE);
    world.load("customer,phone\n4,66\n");
    world.settle();

    let preview = world.post("/replays?preview=true", "");
    assert_eq!(pick(&preview, "preview items_changed attributes"), json!([true, 2, {"customer.phone": 2}]));
    assert_eq!(pick(&preview["examples"][0], "key before after"), json!(["1", null, "22"]));
    assert_eq!(world.settle()["stored"], 0);

    assert_eq!(pick(&world.post("/replays", ""), "loads items_changed items_created"), json!([5, 2, 0]));
    world.settle();
    let rows = [1, 2, 3, 4].map(|id| pick(&world.debtor(id), "name phone"));
    assert_eq!(json!(rows), json!([["New", "22"], ["Still queued", "33"], [null, null], ["Four", "66"]]));
    assert_eq!(world.post("/replays", "")["items_changed"], 0);
}

#[test]
fn what_was_set_aside_counts_once_the_model_can_read_it() {
    let world = World::new();
    world.load("customer,name,customer_since\n1,One,31.03.26\n2,Two,\n,Nobody,\n");
    world.settle();
    let model = "extends = 'customer-master'\n\
                 raw.customer_row.fields.customer_since = { type = 'date', format = '%d.%m.%y' }";
    let world = with_model(world, model);
    assert_eq!(world.post("/replays", json!({"preview": true}))["recovered"], 1);
    assert_eq!(world.list("/set-aside", "line"), json!([2, 4]));
    assert_eq!(pick(&world.post("/replays", ""), "recovered set_aside items_created"), json!([1, 1, 1]));
    assert_eq!(world.list("/set-aside", "line"), json!([4]));
    assert_eq!(world.get("/loads/1")["set_aside"], 1);
    world.settle();
    assert_eq!(world.debtor(1)["customer_since"], "2026-03-31");
}

#[test]
fn a_recovered_idoc_is_a_duplicate_from_then_on() {
    let world = World::new();
    let idoc = debmas(1, "20260101120000", "<KUNNR>1</KUNNR><NAME1>One</NAME1>").replace("DEBMAS", "ZDEB");
    assert_eq!(world.ok("POST", IDOCS, &idoc)["set_aside"], 1);
    let model = r#"
        extends = "customer-master"
        raw.ZDEB = { idoc = true, fields.E1KNA1M.fields = { KUNNR = "text", NAME1 = "text" } }
        items.customer.from.ZDEB = { each = "E1KNA1M", key = ["KUNNR"], set.name = "NAME1" }
    "#;
    let world = with_model(world, model);
    assert_eq!(world.post("/replays", "")["recovered"], 1);
    assert_eq!(world.ok("POST", IDOCS, &idoc)["duplicates"], 1);
    world.settle();
    assert_eq!(world.debtor(1)["name"], "One");
}

#[test]
fn a_corrected_key_moves_the_item_and_a_load_that_no_longer_fits_takes_nothing_away() {
    let world = World::new();
    world.load("customer,name\n1,One\n");
    world.ok("POST", IDOCS, debmas(1, "20260101120000", "<KUNNR>7</KUNNR><NAME1>Seven</NAME1>"));
    world.settle();
    let model = r#"
        extends = "customer-master"
        raw.DEBMAS.fields.E1KNA1M.fields.SORTL = "text"
        items.customer.from.DEBMAS.key = ["SORTL"]
        items.customer.from.customer_row.key = ["'K' + customer"]
    "#;
    let world = with_model(world, model);
    for removed in [1, 0] {
        assert_eq!(pick(&world.post("/replays", ""), "items_removed set_aside"), json!([removed, 1]));
    }
    world.settle();
    assert_eq!(
        json!(["1", "K1", "7"].map(|id| world.debtor(id)["name"].clone())),
        json!([null, "One", "Seven"])
    );
}

#[test]
fn a_load_past_the_retention_loses_its_text_and_keeps_its_effect() {
    let mut world = World::new();
    world.load("customer,name,phone\n1,One,11\n");
    world.settle();
    world.config["retention_days"] = json!(0);
    let world = with_model(world, WITH_PHONE);
    eventually("the load is gone", || world.list("/loads", "load_id") == json!([]));
    assert_eq!(world.stored("kept-text"), []);
    assert_eq!(pick(&world.post("/replays", ""), "loads items_changed items_removed"), json!([0, 0, 0]));
    world.settle();
    assert_eq!(world.debtor(1)["name"], "One");
}

const REKEYED: &str =
    "extends = 'customer-master'\nitems.customer.from.customer_row.key = [\"'K' + customer\"]";

#[test]
fn a_deleted_customer_stays_deleted_under_a_corrected_key() {
    let world = World::new();
    world.load("customer,name,postal_code\n1,One,2\n2,Two,\n");
    world.settle();
    world.load("customer,name\n3,Queued\n");
    for key in [2, 3] {
        world.ok("DELETE", &format!("{POOL}/items/customer/{key}"), "");
    }
    let world = with_model(world, REKEYED);
    world.post("/replays", "");
    assert_eq!(world.list("/items/customer", "key"), json!(["K1"]));
}

#[test]
fn a_replay_that_was_cut_off_is_made_again_and_publishing_waits_for_it() {
    let mut world = World::new();
    world.load("customer,name\n1,One\n");
    world.compose_all();
    world.stop();
    // This is what a hub leaves that is killed in a replay.
    let store = duebridge_storage::open(&world.path().join("data"), None, "hub").unwrap().store;
    let lease = Lease { name: "hub/customers/compose".into(), holder: "killed".into() };
    assert!(store.acquire(&lease, std::time::Duration::from_secs(600)).unwrap());
    store.swap("hub/customers/counters", "unfinished-replay", None, Some(b"{}")).unwrap();

    let world = with_model(world, REKEYED);
    let (_, publication) = world.send("POST", &format!("{POOL}/publications"), &[], b"");
    assert!(publication.to_string().contains("a replay has not ended"), "{publication}");
    store.release(&lease).unwrap();
    eventually("it has ended", || {
        store.get("hub/customers/counters", "unfinished-replay").unwrap().is_none()
    });
    assert_eq!(world.settle()["stored"], 1);
    assert_eq!(world.debtor("K1")["name"], "One");
}
