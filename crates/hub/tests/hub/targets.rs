use std::fs;

use duebridge_sandbox::{Effect, Fault, Strictness};
use serde_json::{Value, json};

use crate::world::*;

const NAME_ONLY: &str = "customer,name,country\n1,Müller,DE\n";
const ADDRESS: &str = "customer,postal_code,city\n1,01067,Dresden\n";

fn at_loader(world: &World) -> Value {
    world.get("/items/customer/1")["targets"]["loader"].clone()
}

fn batches(world: &World) -> usize {
    world.loader.lock().loader.batches().len()
}

#[test]
fn a_held_item_says_what_it_waits_for_and_goes_once_it_is_complete() {
    let world = World::prepared(Strictness::RejectsPartial, "hold").started();
    world.load(NAME_ONLY);
    assert_eq!(pick(&world.settle(), "status stored held"), json!(["completed", 0, 1]));
    assert_eq!(world.list("/items/customer?status=held", "waits_for"), json!([["postal_code", "city"]]));
    let row = at_loader(&world)["rows"][0].clone();
    assert_eq!(pick(&row, "status reason accepted"), json!(["held", "waits for postal_code, city", false]));
    assert!(row["since"].is_string() && batches(&world) == 0);

    world.load(ADDRESS);
    assert_eq!(world.settle()["stored"], 1);
    assert_eq!(at_loader(&world)["status"], "published");
    assert_eq!(world.list("/items/customer?status=held", "key"), json!([]));

    world.load("customer,city\n1,<clear>\n");
    assert_eq!(pick(&world.settle(), "stored held"), json!([0, 1]));
    assert_eq!(world.debtor(1)["city"], "Dresden");
}

#[test]
fn a_rejected_item_goes_again_when_it_has_changed_or_is_asked_for() {
    let world = World::prepared(Strictness::RejectsPartial, "send").started();
    world.load(NAME_ONLY);
    assert_eq!(world.settle()["rejected"], 1);
    assert_eq!(world.list("/items/customer?status=rejected", "key"), json!(["1"]));
    world.settle();
    assert_eq!(batches(&world), 1);

    assert_eq!(world.post("/resends", json!({"rows": "rejected"}))["rows"], 1);
    assert_eq!((world.settle()["rejected"].clone(), batches(&world)), (json!(1), 2));
    world.load(ADDRESS);
    assert_eq!(world.settle()["stored"], 1);
    assert_eq!(world.list("/items/customer?status=rejected", "key"), json!([]));
}

#[test]
fn a_target_that_accepts_each_state_gets_each_and_no_repeat() {
    let world = World::new();
    let stored = [NAME_ONLY, ADDRESS, ADDRESS].map(|file| {
        world.load(file);
        world.settle()["stored"].clone()
    });
    assert_eq!(json!(stored), json!([1, 1, 0]));
    world.loader.lock().loader.wipe();
    world.post("/resends", json!({"rows": "all", "target": "loader"}));
    world.settle();
    assert_eq!(world.debtor(1)["city"], "Dresden");
}

#[test]
fn a_target_that_can_only_create_gets_one_state_and_later_ones_are_conflicts() {
    let world = World::prepared(Strictness::CreateOnly, "once").started();
    for file in [NAME_ONLY, ADDRESS, "customer,name\n1,Meier\n"] {
        world.load(file);
        world.settle();
    }
    assert_eq!(world.list("/items/customer?status=conflict", "key"), json!(["1"]));
    assert_eq!((world.debtor(1)["name"].clone(), batches(&world)), (json!("Müller"), 1));

    world.loader.lock().loader.wipe();
    assert_eq!(world.post("/resends", json!({"rows": "conflict"}))["rows"], 1);
    world.settle();
    assert_eq!(world.debtor(1)["name"], "Meier");

    world.load("customer,deleted\n1,X\n");
    world.settle();
    assert_eq!(pick(&at_loader(&world)["rows"][0], "status code"), json!(["conflict", "deleted"]));
    assert_eq!(batches(&world), 2);
}

#[test]
fn a_target_that_is_down_fails_alone_and_catches_up_under_the_same_key() {
    let other = loader(Strictness::AcceptsPartial);
    let world = World::with(|world| {
        world.config["targets"]["other"] = target(&other, "send");
        world.config["pools"]["customers"]["targets"] = json!(["loader", "other"]);
    });
    world.loader.lock().faults.add(Fault::loader(Effect::Status(503)));
    world.load(NAME_ONLY);
    world.compose();
    let publication = world.post("/publications", "");
    assert_eq!(
        (&publication["status"], &publication["targets"]["other"]["stored"]),
        (&json!("failed"), &json!(1))
    );
    assert!(publication["targets"]["loader"]["error"].as_str().unwrap().contains("503"));
    assert_eq!(world.get(&format!("/publications/{}", publication["id"])), publication);
    assert_eq!(pick(&world.get("")["targets"]["loader"], "pending outbox"), json!([true, 1]));
    assert_eq!(at_loader(&world)["status"], "pending");

    world.loader.lock().faults.clear();
    assert_eq!(pick(&world.settle(), "status stored"), json!(["completed", 1]));
    let sandbox = world.loader.lock();
    assert_eq!(sandbox.loader.batches()[0].key, sandbox.loader.batches()[1].key);
}

#[test]
fn a_mass_removal_waits_until_it_is_allowed() {
    for (query, body) in [("?allow_mass_removal=true", ""), ("", r#"{"allow_mass_removal": true}"#)] {
        let world = World::new();
        world.load((0..200).map(|id| customer(id, "n")).collect::<Value>());
        world.settle();
        world.load((0..150).map(|id| json!({"customer": id, "deleted": true})).collect::<Value>());
        world.load(customer(500, "new"));
        assert_eq!(pick(&world.settle(), "stored held"), json!([1, 150]));
        assert_eq!(world.get("")["targets"]["loader"]["held"], 150);
        assert_eq!(world.post(&format!("/publications{query}"), body)["targets"]["loader"]["stored"], 150);
        assert_eq!(world.loader.lock().loader.count("debtors"), 51);
    }
}

#[test]
fn a_target_that_is_added_later_gets_all_that_is_stored() {
    let (mut world, later) = (World::new(), loader(Strictness::AcceptsPartial));
    world.load(NAME_ONLY);
    world.settle();
    world.config["targets"]["later"] = target(&later, "send");
    world.config["pools"]["customers"]["targets"] = json!(["loader", "later"]);
    assert_eq!(world.started().settle()["stored"], 0);
    assert_eq!(later.lock().loader.count("debtors"), 1);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn one_pool_publishes_to_an_api_and_to_openssh() {
    let setting = |name| std::env::var(format!("DUEBRIDGE_TEST_SFTP_{name}")).unwrap();
    let inbox = tempfile::tempdir_in(setting("HOME")).unwrap();
    fs::set_permissions(&inbox, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let world = World::with(|world| {
        let host_key = fs::read_to_string(setting("HOME") + "/host_ed25519.pub").unwrap();
        let secret =
            json!({"username": "dropbox-user", "password": setting("PASSWORD"), "host_key": host_key});
        fs::write(world.path().join("secrets/sftp"), secret.to_string()).unwrap();
        let url = format!("sftp://127.0.0.1:{}{}", setting("PORT"), inbox.path().display());
        world.config["targets"]["files"] = json!({"method": "sftp", "url": url, "secret": "sftp"});
        world.config["pools"]["customers"]["targets"] = json!(["loader", "files"]);
    });
    for file in [NAME_ONLY, ADDRESS] {
        world.load(file);
        assert_eq!(world.settle()["stored"], 1);
    }
    let files = fs::read_dir(&inbox).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let files: Vec<String> = files.collect();
    assert!(files.len() == 1 && files[0].contains("\n1,Müller,,01067,Dresden,DE,"), "{files:?}");
}

#[test]
fn a_target_that_takes_no_row_fails_the_publication_and_gets_all_of_them_later() {
    let world = World::new();
    world.loader.lock().faults.add(Fault::loader(Effect::Status(400)));
    world.load(
        (1..=100).fold("customer,name\n".to_owned(), |csv, number| csv + &format!("{number},Müller\n")),
    );
    assert_eq!((world.settle()["status"].clone(), batches(&world) <= 40), (json!("failed"), true));
    world.loader.lock().faults.clear();
    assert_eq!(pick(&world.settle(), "status stored"), json!(["completed", 100]));
    let versions = world.get("/journal/loader/debtors/7");
    let last = versions.as_array().unwrap().last().unwrap();
    assert_eq!((&last["outcome"], &last["row"]["name"]), (&json!("stored"), &json!("Müller")));
}
