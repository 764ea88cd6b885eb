//! What a seed lives through: loads, publications and changes of the settings while calls fail, and then calm.

use std::sync::Arc;

use duebridge_engine::Moved;
use duebridge_formats::{Conventions, Spool};
use duebridge_model::TypeId;
use serde_json::{Value, json};

use super::ports::Hub;
use super::universe::{Rows, Universe};
use crate::leases::TTL;
use crate::load::Request;

pub fn play(universe: &Arc<Universe>) {
    let mut hub = Hub::start(universe, None).unwrap();
    universe.state().odds = universe.rng().choice([4, 8, 30]).unwrap();
    for step in 0..universe.rng().u8(5..40) {
        recover(universe, &mut hub);
        match universe.rng().u8(..20) {
            0..6 => load(universe, &mut hub, step),
            6..11 => hub.compose(),
            11..16 => hub.publish(),
            16 => universe.calmly(|| delete(universe, &hub)),
            17 | 18 => hub = toggle_target(universe),
            _ if universe.state().is_taken_out => {}
            _ => hub = move_target(universe),
        }
        recover(universe, &mut hub);
        universe.calmly(|| check_if_at_rest(universe, &hub));
    }

    universe.state().odds = 0;
    if universe.state().is_taken_out {
        hub = toggle_target(universe);
    }
    while !hub.pool.queue.is_empty().unwrap() {
        hub.compose();
    }
    hub.publish();
    assert!(check_if_at_rest(universe, &hub), "flow: {:?}", hub.pool.status().unwrap());
}

/// Lets the leases expire that were not released, and replaces a hub that has died.
fn recover(universe: &Arc<Universe>, hub: &mut Hub) {
    universe.clock.advance(TTL * 2);
    if hub.is_dead() {
        *hub = Hub::start(universe, None).unwrap();
    }
}

/// A hub that says it has nothing left to do must have delivered all that it has acknowledged.
fn check_if_at_rest(universe: &Universe, hub: &Hub) -> bool {
    let status = hub.pool.status().unwrap();
    let is_at_rest = status.pending == 0 && status.targets.get("shop").is_some_and(|shop| !shop.pending);
    if is_at_rest {
        universe.met("rest_checked");
        let state = universe.state();
        assert_eq!(state.systems.get(&state.url()).unwrap_or(&Rows::new()), &state.expected, "equal");
    }
    is_at_rest
}

/// Sends a load until it is acknowledged, as a sender does.
fn load(universe: &Arc<Universe>, hub: &mut Hub, step: u8) {
    let mut rng = universe.rng();
    let raw_type = rng.usize(..2);
    let item = |_| {
        let mut item = json!({"id": rng.u8(1..=4).to_string(), "gone": rng.u8(..5) == 0});
        match raw_type {
            0 => item["name"] = format!("name {}", rng.u8(..3)).into(),
            _ => (item["line"], item["price"]) = (rng.u8(1..=3).to_string().into(), rng.u8(..3).into()),
        }
        item
    };
    let items: Value = (0..universe.rng().u8(1..6)).map(item).collect();
    universe.log(format!("load {items}"));
    let request = Request {
        feed: "erp".to_owned(),
        raw_type: Some(TypeId::at(raw_type)),
        conventions: Conventions { zone: jiff::tz::TimeZone::UTC, decimal_mark: None, date_order: None },
        hints: Default::default(),
        charset: None,
        list_charset: None,
        idempotency_key: Some(format!("load-{step}")),
    };
    loop {
        let mut body = Spool::new(&std::env::temp_dir(), 1);
        body.append(items.to_string().as_bytes()).unwrap();
        if hub.pool.ingest.load(&request, &mut body).is_ok() {
            break;
        }
        universe.met("load_repeated");
        recover(universe, hub);
    }
    items.as_array().unwrap().iter().for_each(|item| fold(&mut universe.state().expected, item));
}

fn fold(rows: &mut Rows, item: &Value) {
    let id = item["id"].as_str().unwrap();
    let order = format!("orders/{id}");
    match (item["line"].as_str(), item["gone"] == true) {
        (None, true) => rows.retain(|name, _| *name != order && !name.starts_with(&format!("lines/{id}/"))),
        (None, false) => drop(rows.insert(order, json!({"id": id, "name": item["name"]}))),
        (Some(line), is_gone) => {
            rows.entry(order).or_insert(json!({"id": id, "name": null}));
            let name = format!("lines/{id}/{line}");
            let row = json!({"id": format!("{id}/{line}"), "price": item["price"]});
            drop(if is_gone { rows.remove(&name) } else { rows.insert(name, row) });
        }
    }
}

fn delete(universe: &Universe, hub: &Hub) {
    let id = universe.rng().u8(1..=4).to_string();
    if hub.pool.deletes.delete(TypeId::at(0), &id).unwrap().is_some() {
        universe.met("item_deleted");
    }
    universe.log(format!("delete {id}"));
    fold(&mut universe.state().expected, &json!({"id": id, "gone": true}));
}

fn toggle_target(universe: &Arc<Universe>) -> Hub {
    universe.state().is_taken_out ^= true;
    let is_taken_out = universe.state().is_taken_out;
    universe.met(if is_taken_out { "target_taken_out" } else { "target_put_back" });
    Hub::start(universe, None).unwrap()
}

/// A hub that starts without being told of the move must deliver everything all the same.
fn move_target(universe: &Arc<Universe>) -> Hub {
    universe.state().system += 1;
    Hub::start(universe, None).unwrap_or_else(|refusal| {
        assert!(refusal.contains("--moved resend"), "{refusal}");
        universe.met("target_moved");
        Hub::start(universe, Some(Moved::Resend)).unwrap()
    })
}
