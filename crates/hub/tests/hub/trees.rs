//! The catalog of `examples/products`, whose categories are their own parents.

use serde_json::{Value, json};

use crate::world::*;

fn example(file: &str) -> String {
    std::fs::read_to_string(format!("{}/../../examples/products/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn catalog() -> World {
    World::with(|world| {
        world.use_model(&example("products.toml"), &["categories", "products", "prices"]);
        world.config["targets"]["loader"]["intermediate_states"] = json!("hold");
    })
}

fn categories(world: &World, rows: &str) -> Value {
    world.ok("POST", "/api/data-feeds/erp/items/category", format!("code,parent,deleted\n{rows}"));
    let delivered = world.settle();
    assert_always_a_tree(world);
    delivered
}

/// Goes through the batches as a target would that checks each row against what it had before the batch.
fn assert_always_a_tree(world: &World) {
    let mut parents = std::collections::BTreeMap::<String, String>::new();
    for batch in world.loader.lock().loader.batches().iter().filter(|batch| batch.object == "categories") {
        let before = parents.clone();
        for row in &batch.rows {
            let (id, parent) = (row["id"].as_str().unwrap(), row["parent"].as_str().unwrap_or_default());
            if row["deleted"] == true {
                assert!(before.values().all(|parent| parent != id), "{id} was deleted before its children");
                parents.remove(id);
                continue;
            }
            assert!(parent.is_empty() || before.contains_key(parent), "{id} came before {parent}");
            parents.insert(id.into(), parent.into());
            let mut above = std::iter::successors(parents.get(id), |it| parents.get(*it)).take(100);
            assert!(above.all(|ancestor| ancestor != id), "{id} is its own ancestor at the target");
        }
    }
}

fn parent(world: &World, code: &str) -> Value {
    world.loader.lock().loader.row("categories", code).map_or(json!("missing"), |row| row["parent"].clone())
}

#[test]
fn the_worked_example_gives_the_rows_that_its_page_shows() {
    let text = example("products.toml");
    let results =
        duebridge_model::Model::compile("products", &text).unwrap().test("products", &text).unwrap();
    assert_eq!((results.len(), &results[0].differences[..]), (1, &[][..]));

    let world = catalog();
    for (route, file) in
        [("items/price", "prices.csv"), ("items/listing", "listings.csv"), ("idocs", "matmas.xml")]
    {
        world.ok("POST", &format!("/api/data-feeds/erp/{route}"), example(file));
    }
    assert_eq!(world.settle()["stored"], 0);
    world.ok("POST", "/api/data-feeds/erp/items/category", example("categories.csv"));
    assert_eq!(pick(&world.settle(), "stored held"), json!([7, 0]));
    assert_always_a_tree(&world);
    let row = |object, id| world.loader.lock().loader.row(object, id).unwrap();
    assert_eq!(
        row("products", "100"),
        json!({
            "id": "100", "name": {"de": "Grüner Tee", "en": "Green tea", "ja": "緑茶"}, "unit": "PCE",
            "ean": "2000000001005", "categories": ["green", "gifts"], "stores": ["1000/0001", "1000/0002"],
        })
    );
    assert_eq!(row("categories", "gifts")["name"], json!({"en": "Gifts"}));
    assert_eq!([&row("prices", "100-EUR")["amount"], &row("prices", "100-JPY")["amount"]], ["4.90", "800"]);
}

#[test]
fn a_deep_tree_goes_out_from_the_root_and_is_deleted_from_the_leaves() {
    let world = catalog();
    let chain: String = (0..12).map(|level| format!("c{level:02},c{:02},\n", level + 1)).collect();
    assert_eq!(pick(&categories(&world, &chain), "stored held"), json!([0, 12]));
    assert_eq!(pick(&categories(&world, "c12,,\n"), "stored held"), json!([13, 0]));
    let lower: String = (0..4).map(|level| format!("c{level:02},,X\n")).collect();
    assert_eq!(pick(&categories(&world, &lower), "stored held"), json!([4, 0]));
    assert_eq!(pick(&categories(&world, "c08,,X\n"), "stored held"), json!([0, 1]));
}

#[test]
fn a_cycle_is_held_and_named_until_one_of_its_members_moves() {
    let world = catalog();
    categories(&world, "root,,\na,b,\nb,c,\nc,a,\nleaf,a,\nself,self,\n");
    let row =
        |code: &str| world.get(&format!("/items/category/{code}"))["targets"]["loader"]["rows"][0].clone();
    assert_eq!(["a", "b", "c", "self"].map(|code| row(code)["code"].clone()), ["cycle"; 4]);
    assert!(row("a")["reason"].as_str().unwrap().contains("a under b under c under a"), "{}", row("a"));
    assert_eq!(world.loader.lock().loader.count("categories"), 1);
    assert_eq!(pick(&categories(&world, "c,root,\n"), "stored held"), json!([4, 1]));
}

#[test]
fn published_rows_that_come_to_make_a_cycle_stay_where_they_are() {
    let world = catalog();
    categories(&world, "a,,\nb,a,\nc,b,\n");
    assert_eq!(pick(&categories(&world, "a,c,\n"), "stored held"), json!([0, 1]));
    assert_eq!(parent(&world, "a"), Value::Null);
    assert_eq!(pick(&categories(&world, "c,<clear>,\n"), "stored held"), json!([2, 0]));
    assert_eq!(parent(&world, "a"), "c");
}

#[test]
fn a_tree_can_be_rebuilt_at_random_without_ever_being_a_cycle_at_the_target() {
    let (world, mut rng) = (catalog(), fastrand::Rng::with_seed(1));
    let mut codes: Vec<String> = (0..8).map(|number| format!("c{number}")).collect();
    for _ in 0..12 {
        rng.shuffle(&mut codes);
        let above = |at: usize| if at == 0 { "<clear>" } else { &codes[rng.usize(at.saturating_sub(2)..at)] };
        let parents: Vec<&str> = (0..codes.len()).map(above).collect();
        let rows: String =
            codes.iter().zip(&parents).map(|(code, parent)| format!("{code},{parent},\n")).collect();
        assert_eq!(categories(&world, &rows)["held"], 0, "{rows}");
        assert!(
            codes.iter().zip(parents).skip(1).all(|(code, wanted)| parent(&world, code) == wanted),
            "{rows}"
        );
    }
}

#[test]
fn a_product_waits_for_each_of_its_categories_and_has_no_empty_one() {
    let world = catalog();
    categories(&world, "green,,\n");
    world.ok("POST", IDOCS, example("matmas.xml"));
    world.ok("POST", "/api/data-feeds/erp/items/listing", "product;shop;categories\n100;web;,green, ,late\n");
    world.settle();
    let product = || world.loader.lock().loader.row("products", "100");
    assert_eq!(product(), None);
    categories(&world, "late,,\n");
    assert_eq!(product().unwrap()["categories"], json!(["green", "late"]));
}
