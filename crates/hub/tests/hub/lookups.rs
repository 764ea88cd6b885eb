use serde_json::json;

use crate::world::*;

const MODEL: &str = r#"
raw.rate.fields = { code = "text", percent = "decimal" }
raw.buyer.fields = { id = "text", name = "text" }
raw.order.fields = { shop = "text", number = "text", buyer = "text", tax = "text" }

items.rate = { key = ["key"], from.rate = { key = ["code"], set.percent = "percent" } }
items.buyer = { key = ["key"], from.buyer = { key = ["id"], set.name = "name" } }
items.order = { key = ["shop", "number"], from.order = { key = ["shop", "number"], set = { buyer = "buyer", tax = "tax" } } }

[rows.buyers]
from = "buyer"
id = "key"
fields.name = "name"

[rows.orders]
from = "order"
id = "join('-', shop, number)"
fields.buyer_name = "lookup('buyer', buyer).name"
fields.percent = "lookup('rate', tax, 'reference').percent"
"#;

#[test]
fn a_row_is_published_again_when_what_it_looks_up_changes_in_any_pool() {
    let world = World::with(|world| {
        world.use_model(MODEL, &["orders"]);
        world.config["targets"]["loader"]["objects"] = json!(["orders"]);
        world.config["pools"] =
            json!({"customers": {"feeds": ["erp"], "targets": ["loader"]}, "reference": {"feeds": ["tax"]}});
    });
    let load = |path: &str, body: &str| world.ok("POST", &format!("/api/data-feeds/{path}"), body);
    let becomes = |expected| {
        let row =
            || world.loader.lock().loader.row("orders", "a-1").map(|row| pick(&row, "buyer_name percent"));
        eventually(&format!("the order has {expected}"), || row().as_ref() == Some(&expected));
    };
    load("erp/items/order", "shop,number,buyer,tax\na,1,7,V1\n");
    becomes(json!([null, null]));
    load("erp/items/buyer", "id,name\n7,Weiß\n");
    load("erp/items/rate", "code,percent\nV1,99\n");
    becomes(json!(["Weiß", null]));
    load("tax/items/rate", "code,percent\nV1,19\n");
    becomes(json!(["Weiß", "19"]));
    world.ok("DELETE", "/api/pools/reference/items/rate/V1", "");
    becomes(json!(["Weiß", null]));
    assert_eq!(world.get("/items/order/a%7C1")["key"], "a|1");
}
