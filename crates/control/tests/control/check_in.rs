use serde_json::{Value, json};

use crate::world::{HANDLER, World};

on_both_databases!(a_state_that_missed_a_run_hears_of_it_and_of_its_erased_debtors);

fn a_state_that_missed_a_run_hears_of_it_and_of_its_erased_debtors(world: World) {
    world.deploy(json!({}));
    let route = format!("{HANDLER}/check-in");
    let other = |run_ids: Value, erased: Value| {
        world.collector.post(&route, &json!({"run_ids": run_ids, "erased": erased})).expect(200)["other"]
            .clone()
    };
    assert_eq!(other(json!(["a"]), json!([])), Value::Null);
    assert_eq!(other(json!(["a", "b"]), json!(["42"])), Value::Null);
    assert_eq!(other(json!(["a", "c"]), json!([])), json!({"run_id": "b", "erased": ["42"]}));
    assert_eq!(other(json!(["b", "a", "c"]), json!(["42"])), Value::Null);
    assert_eq!(world.list("findings")[0]["code"], "state_replaced");
    world.employee.post(&route, &json!({"run_ids": ["d"], "erased": []})).expect(403);
}
