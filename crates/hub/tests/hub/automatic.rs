use duebridge_hub::{GroupingHandler, PublicationHandler, RawItem, Verdict};
use duebridge_sandbox::{Effect, Fault, Strictness};
use serde_json::{Map, Value, json};

use crate::world::*;

fn automatic(world: &mut World) {
    world.config["pools"]["customers"] = json!({"feeds": ["erp"], "targets": ["loader"]});
}

#[test]
fn loads_reach_one_target_while_another_is_down_and_that_one_later() {
    let other = loader(Strictness::AcceptsPartial);
    let world = World::with(|world| {
        automatic(world);
        world.config["targets"]["other"] = target(&other, "send");
        world.config["pools"]["customers"]["targets"] = json!(["other", "loader"]);
    });
    other.lock().faults.add(Fault::loader(Effect::NoAnswer));
    for name in ["first", "second"] {
        world.load(customer(1, name));
        eventually("the Loader has it", || world.debtor(1)["name"] == name);
    }
    eventually("the failure shows", || world.get("")["targets"]["other"]["error"].is_string());
    other.lock().faults.clear();
    eventually("the other has caught up", || {
        other.lock().loader.row("debtors", "1") == Some(world.debtor(1))
    });
}

#[test]
fn what_a_stopped_hub_has_left_is_finished_by_the_next() {
    let mut world = World::new();
    world.load(customer(1, "composed"));
    world.compose();
    world.load(customer(2, "queued"));
    automatic(&mut world);
    let world = world.started();
    eventually("both are there", || world.loader.lock().loader.count("debtors") == 2);
}

struct Picky;

impl GroupingHandler for Picky {
    fn group(&self, mut item: RawItem) -> Result<Vec<RawItem>, String> {
        match item.fields["name"].as_str().unwrap() {
            "refuse" => return Err("no such thing".into()),
            "panic" => panic!("a bug in the handler"),
            "skip" => return Ok(Vec::new()),
            "typo" => drop(item.fields.insert("nmae".into(), json!(1))),
            _ => {}
        }
        Ok(vec![item])
    }
}

impl PublicationHandler for Picky {
    fn publish(&self, _: &str, id: &str, _: &mut Map<String, Value>) -> Result<Verdict, String> {
        if id == "6" { Err("not this one".into()) } else { Ok(Verdict::Send) }
    }
}

#[test]
fn a_handlers_fault_stays_with_its_item_and_values_pass_unchanged() {
    let world = World::prepared(Strictness::AcceptsPartial, "send")
        .started_with(|hub| hub.grouping_handler("customers", Picky).publication_handler("loader", Picky));
    let load =
        world.load("customer;name;credit_limit\n1;refuse;\n2;skip;\n3;typo;\n4;a;x\n5;b;1,125\n6;c;0,5\n");
    assert_eq!(load["errors"][0]["reason"], "no such thing");
    assert_eq!(world.list("/set-aside", "line"), json!([2, 4, 5]));
    assert_eq!(world.send("POST", ROWS, &[], b"customer,name\n7,fine\n8,panic\n").0, 500);
    assert_eq!(pick(&world.settle(), "stored unmappable"), json!([1, 1]));
    assert_eq!(world.debtor(5)["credit_limit"], "1.125");
    assert_eq!(world.list("/items/customer?status=unmappable", "key"), json!(["6"]));
}

#[test]
fn large_loads_about_the_same_customers_are_composed_side_by_side() {
    let mut world = World::with(|world| world.config["max_composition_size"] = json!(600));
    let long = "n".repeat(1000);
    for load in 0..3 {
        let rows: String = (0..600).map(|number| format!("{number},{long}{load}\n")).collect();
        world.load(format!("customer,name\n{rows}"));
    }
    world.load("customer,name\n7,last\n");
    world.config["pools"]["customers"]["compose"] = json!("auto");
    let world = world.started();
    eventually("all is composed", || world.get("")["pending"] == 0);
    assert_eq!(world.list("/compositions", "items"), json!([1, 200, 200, 200]));
    world.post("/publications", "");
    let name = |number| if number == 7 { "last".into() } else { format!("{long}2") };
    assert!((0..600).all(|number| world.debtor(number)["name"] == name(number)));
}
