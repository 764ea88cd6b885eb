use duebridge_sandbox::Strictness;
use serde_json::json;

use crate::world::*;

#[test]
fn a_mistake_in_the_settings_names_its_place_and_creates_nothing() {
    for (table, name, value, hint) in [
        ("", "max_compositon_size", json!(1), "max_composition_size"),
        ("", "model", json!("customers.toml"), "customer-master"),
        ("", "api_secret", json!("absent"), "absent"),
        ("/pools/customers", "targets", json!(["laoder"]), "did you mean `loader`"),
        ("/pools/customers", "time_zone", json!("Berlin"), "pools.customers.time_zone"),
        ("/pools/customers", "time_zone", json!("Etc/Unknown"), "pools.customers.time_zone"),
        ("/pools", "second", json!({"feeds": ["erp"]}), "one pool"),
        ("/targets/loader", "intermediate_states", json!("held"), "hold"),
        ("/targets/loader", "url", json!("ftp://127.0.0.1"), "targets.loader.url"),
        ("/targets/loader", "objects", json!(["debtor"]), "`debtors`"),
        ("/targets/loader", "secret", json!("absent"), "absent"),
    ] {
        let mut world = World::prepared(Strictness::Standard, "hold");
        world.config.pointer_mut(table).unwrap()[name] = value;
        let error = world.builder().start("127.0.0.1:0").err().unwrap();
        assert!(error.is_configuration() && error.to_string().contains(hint), "{name}: {error}");
        assert!(!world.path().join("data").exists(), "{name}");
    }
}

#[test]
fn state_of_a_newer_format_is_refused() {
    let world = World::prepared(Strictness::Standard, "hold");
    let store = duebridge_storage::open(&world.path().join("data"), None, "hub").unwrap().store;
    store.swap("hub", "format", None, Some(b"2")).unwrap();
    assert!(world.builder().start("127.0.0.1:0").err().unwrap().to_string().contains("Upgrade"));
    assert_eq!(store.get("engine", "format").unwrap(), None);
}
