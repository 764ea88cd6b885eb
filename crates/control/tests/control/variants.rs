use serde_json::json;

use crate::world::{HANDLER, World, column, description, merged, start};

const OURS: &str = "/api/variants/ours";
const MODEL: &str = "extends = \"s4-fica\"\n";

on_both_databases!(
    a_handler_follows_the_live_version_unless_it_is_pinned,
    a_model_that_does_not_compile_or_fit_adds_no_version,
    a_restart_leaves_the_bundled_variant_as_it_is,
);

fn a_handler_follows_the_live_version_unless_it_is_pinned(world: World) {
    let mapping = || world.collector.get(&format!("{HANDLER}/mapping")).expect(200);
    world.employee.put(OURS, &json!({"model": MODEL})).expect(201);
    world.deploy(json!({"variant": "ours"}));
    let second = format!("# Köln\r\n{MODEL}");
    for _ in 0..2 {
        let from_notepad: Vec<u8> =
            format!("\u{feff}{second}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(world.employee.call("PUT", OURS, &[], from_notepad).expect(200)["version"], 2);
    }
    let newest = world.employee.get(OURS).expect(200);
    assert_eq!(newest["model"], second);
    assert_eq!(
        mapping(),
        json!({"variant": "ours", "version": 2, "model": newest["resolved"], "status": "active"})
    );
    assert_eq!(world.list("events")[0]["type"], "variant_changed");

    world
        .employee
        .put(HANDLER, &merged(description(), json!({"variant": "ours", "variant_version": 1})))
        .expect(200);
    assert_eq!(mapping()["version"], 1);
    let first = world.employee.get(&format!("{OURS}?version=1")).expect(200);
    assert_eq!((&first["model"], first["versions"].as_array().unwrap().len()), (&json!(MODEL), 2));
    assert_eq!(first["used_by"], json!([{"id": "ms", "name": "Musterstadt", "variant_version": 1}]));
    assert_eq!(column(&world.employee.walk("/api/variants?limit=1"), "name"), "ours s4-fica");
    world.employee.get(&format!("{OURS}?version=3")).expect(404);
}

fn a_model_that_does_not_compile_or_fit_adds_no_version(world: World) {
    world.deploy(json!({}));
    let put = |model: &str| world.employee.call("PUT", "/api/variants/s4-fica", &[], model).expect(422);
    let problem = put("\nextends = \"s4-fika\"\n");
    assert_eq!((&problem["code"], &problem["line"]), (&json!("invalid_model"), &json!(2)));
    assert!(
        put("extends = \"customer-master\"\n")["detail"].as_str().unwrap().contains("which `ms` delivers")
    );
    put("");
    put(&format!("{MODEL}# \u{0}"));
    assert_eq!(world.employee.get("/api/variants/s4-fica").body["version"], 1);
    assert_eq!(world.list("events")[0]["to"], "active");
}

fn a_restart_leaves_the_bundled_variant_as_it_is(world: World) {
    let after_restart =
        || world.employee.at(&start(world.settings())).get("/api/variants/s4-fica").expect(200);
    assert_eq!((&after_restart()["version"], &after_restart()["bundled"]), (&json!(1), &json!(true)));
    world.employee.put("/api/variants/s4-fica", &json!({"model": MODEL})).expect(200);
    assert_eq!(after_restart()["model"], MODEL);
}
