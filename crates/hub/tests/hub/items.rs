use serde_json::json;

use crate::world::*;

#[test]
fn each_attribute_names_the_load_that_set_it() {
    let world = World::new();
    let first =
        world.load("customer,name,city,changed_at\n1,Old,Bonn,2026-03-31T10:00:00Z\n")["load_id"].clone();
    let second = world.load("customer,name,changed_at\n1,New,2026-03-31T11:00:00Z\n")["load_id"].clone();
    world.load("customer,name,changed_at\n1,Stale,2026-03-31T09:00:00Z\n");
    world.compose();
    let item = world.get("/items/customer/0000000001");
    assert_eq!(
        pick(&item["attributes"]["name"], "value load_id version"),
        json!(["New", second, "2026-03-31T11:00:00Z"])
    );
    assert_eq!(pick(&item["attributes"]["city"], "value load_id"), json!(["Bonn", first]));
    assert_eq!(item["targets"]["loader"]["status"], "pending");
    assert_eq!(pick(&world.get(&format!("/loads/{first}")), "feed raw_type"), json!(["erp", "customer_row"]));
}

#[test]
fn a_delete_is_above_all_that_is_stored_or_queued_and_a_later_row_starts_afresh() {
    let world = World::new();
    let now = jiff::Timestamp::now();
    let ahead = |hours| now + jiff::SignedDuration::from_hours(hours);
    let future = |id: u8, hours: i64| format!("customer,name,changed_at\n{id},n,{}\n", ahead(hours));
    world.load(future(1, 1));
    world.load(customer(3, "Gone"));
    world.settle();
    world.load(future(1, 2));
    world.load(future(2, 2));
    for key in ["1", "002", "3"] {
        world.ok("DELETE", &format!("{POOL}/items/customer/{key}"), "");
    }
    assert_eq!(world.send("DELETE", &format!("{POOL}/items/customer/4"), &[], b"").0, 404);
    world.load(future(1, 2));
    world.settle();
    assert_eq!(world.loader.lock().loader.count("debtors"), 0);
    assert_eq!(world.list("/items/customer?status=deleted", "key"), json!(["1", "2", "3"]));

    world.load("customer,name\n3,Back\n");
    world.settle();
    assert_eq!(pick(&world.debtor(3), "name city"), json!(["Back", null]));
}

#[test]
fn a_tombstone_keeps_older_rows_out_until_it_is_purged() {
    let world = World::new();
    let older = "customer,name,changed_at\n1,n,2019-01-01T00:00:00Z\n2,n,2019-01-01T00:00:00Z\n";
    world.load("customer,deleted,changed_at\n1,true,2020-01-01T00:00:00Z\n2,1,\n");
    world.load(older);
    assert_eq!(world.settle()["stored"], 0);
    assert_eq!(world.post("/purges", json!({"older_than_days": 30}))["items"], 1);
    assert_eq!(world.send("GET", &format!("{POOL}/items/customer/1"), &[], b"").0, 404);
    world.load(older);
    world.settle();
    assert_eq!(world.list("/items/customer", "key"), json!(["1"]));
}

#[test]
fn queued_loads_outlive_a_change_of_the_model() {
    let mut world = World::new();
    world.load(customer(1, "Müller"));
    let variant = r#"
        extends = "customer-master"
        raw.customer_row.fields.phone = "text"
        items.customer.from.customer_row.set.phone = "phone"
        rows.debtors.fields.phone = "phone"
    "#;
    world.use_model(variant, &["debtors"]);
    let world = world.started();
    world.load("customer,phone\n1,0351 1\n");
    world.settle();
    assert_eq!(pick(&world.debtor(1), "name phone"), json!(["Müller", "0351 1"]));
}
