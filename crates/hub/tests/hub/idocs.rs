use std::path::PathBuf;

use serde_json::json;

use crate::world::*;

fn idoc(kind: &str, number: u32, serial: &str, segments: &str) -> String {
    format!(
        "<IDOC BEGIN=\"1\"><EDI_DC40 SEGMENT=\"1\"><MANDT>100</MANDT><DOCNUM>{number:016}</DOCNUM>\
         <IDOCTYP>{kind}</IDOCTYP><SNDPRN>ERP100</SNDPRN><SERIAL>{serial}</SERIAL></EDI_DC40>{segments}</IDOC>"
    )
}

pub fn debmas(number: u32, serial: &str, fields: &str) -> String {
    format!(
        "<DEBMAS07>{}</DEBMAS07>",
        idoc("DEBMAS07", number, serial, &format!("<E1KNA1M>{fields}</E1KNA1M>"))
    )
}

pub fn adrmas(number: u32, owner: &str, segments: &str) -> String {
    let head =
        format!("<E1ADRMAS><OBJ_TYPE>{owner}</OBJ_TYPE><OBJ_ID>0000001001</OBJ_ID>{segments}</E1ADRMAS>");
    format!("<ADRMAS03>{}</ADRMAS03>", idoc("ADRMAS03", number, NOON, &head))
}

const NOON: &str = "20260331120000";
const KUNNR: &str = "<KUNNR>0000001001</KUNNR>";

fn code(function: &str, code: &str) -> String {
    format!("<E1KNB1M><MSGFN>{function}</MSGFN><BUKRS>{code}</BUKRS></E1KNB1M>")
}

#[test]
fn debmas_adrmas_and_a_row_compose_into_one_debtor() {
    let world = World::new();
    let address = "<E1BPAD1VL><STREET>Ring</STREET><HOUSE_NO>3</HOUSE_NO><POSTL_COD1>01067</POSTL_COD1><CITY>Dresden</CITY>\
                   <COUNTRY>DE</COUNTRY></E1BPAD1VL><E1BPAD1VL><CITY>Second</CITY></E1BPAD1VL>";
    let name = format!(
        "{KUNNR}<NAME1>Müller</NAME1><SPRAS_ISO>DE</SPRAS_ISO>{}{}",
        code("005", "2000"),
        code("005", "1000")
    );
    for body in [
        adrmas(2, "KNA1", &format!("{address}<E1BPADSMTP><E_MAIL>a@example.com</E_MAIL></E1BPADSMTP>")),
        adrmas(3, "LFA1", "<E1BPAD1VL><CITY>A vendor's</CITY></E1BPAD1VL>"),
        debmas(4, NOON, &name),
    ] {
        assert_eq!(world.ok("POST", IDOCS, body)["count"], 1);
    }
    world.load("customer,credit_limit\n1001,2500\n");
    world.settle();
    assert_eq!(
        world.debtor(1001),
        json!({
            "id": "1001", "name": "Müller", "street": "Ring 3", "postal_code": "01067", "city": "Dresden", "country": "DE",
            "email": "a@example.com", "language": "DE", "credit_limit": "2500.00", "customer_since": null,
            "company_codes": ["1000", "2000"],
        })
    );

    world.ok(
        "POST",
        IDOCS,
        debmas(5, NOON, &format!("{KUNNR}{}{}", code("003", "2000"), code("009", "3000"))),
    );
    world.ok("POST", IDOCS, adrmas(6, "KNA1", "<E1BPAD1VL><STREET>/</STREET><CITY>/</CITY></E1BPAD1VL>"));
    world.settle();
    assert_eq!(
        pick(&world.debtor(1001), "name language company_codes street city country"),
        json!(["Müller", null, ["1000", "3000"], "Ring", "Dresden", null])
    );

    world.ok("POST", IDOCS, debmas(7, "", &format!("<MSGFN>003</MSGFN>{KUNNR}")));
    world.settle();
    assert!(world.debtor(1001).is_null());
}

#[test]
fn idocs_that_overtake_each_other_end_in_the_order_of_serial_and_number() {
    let world = World::new();
    for (number, serial, name) in
        [(10, NOON, "last"), (9, NOON, "same packet"), (11, "20260331115959", "earlier")]
    {
        world.ok("POST", IDOCS, debmas(number, serial, &format!("{KUNNR}<NAME1>{name}</NAME1>")));
        world.settle();
        assert_eq!(world.debtor(1001)["name"], "last");
    }
    let name = &world.get("/items/customer/1001")["attributes"]["name"];
    assert_eq!(pick(name, "version counter"), json!(["2026-03-31T10:00:00Z", "10"]));
}

#[test]
fn a_repeated_idoc_is_acknowledged_and_changes_nothing_even_in_a_race() {
    let world = World::new();
    let one = |number, name| {
        idoc("DEBMAS07", number, "", &format!("<E1KNA1M>{KUNNR}<NAME1>{name}</NAME1></E1KNA1M>"))
    };
    let packet = format!("<DEBMAS07>{}{}{}</DEBMAS07>", one(1, "first"), one(2, "second"), one(1, "first"));
    std::thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| assert_eq!(world.ok("POST", IDOCS, &packet)["count"], 3))));
    });
    assert_eq!(world.compose()["raw_items"], 2);
    world.settle();
    assert_eq!(world.debtor(1001)["name"], "second");

    let unnumbered = format!("<DEBMAS07>{0}{0}</DEBMAS07>", one(0, "third"));
    assert_eq!(world.ok("POST", IDOCS, unnumbered)["duplicates"], 0);
}

const MATERIALS: &str = r#"
[raw.MATMAS]
idoc = true
fields.E1MARAM.fields = { MATNR = "text", MEINS = "text", NTGEW = "decimal", E1MAKTM.fields = { MAKTX = "text" } }

[raw.DELVRY]
idoc = true
fields.E1EDL20.fields = { VBELN = "text", NTGEW = "decimal", GEWEI = "text" }

[items.thing]
key = ["key"]
from.MATMAS = { each = "E1MARAM", key = ["MATNR"], set = { text = "E1MAKTM.first().MAKTX", unit = "MEINS", weight = "NTGEW" } }
from.DELVRY = { each = "E1EDL20", key = ["VBELN"], set = { unit = "GEWEI", weight = "NTGEW" } }

[rows.things]
from = "thing"
id = "key"
fields = { text = "text", unit = "unit", weight = "weight" }
"#;

#[test]
fn an_unknown_type_is_set_aside_and_can_come_again_once_the_model_has_it() {
    let mut world = World::new();
    let body =
        format!("<MATMAS05>{}</MATMAS05>", idoc("MATMAS05", 1, NOON, "<E1MARAM><MATNR>M1</MATNR></E1MARAM>"));
    assert_eq!(pick(&world.ok("POST", IDOCS, &body), "count set_aside"), json!([1, 1]));
    assert_eq!(pick(&world.compose(), "raw_items pending"), json!([0, 0]));
    world.use_model(MATERIALS, &["things"]);
    let world = world.started();
    world.ok("POST", IDOCS, &body);
    assert_eq!(world.settle()["stored"], 1);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn public_idocs_load_through_a_small_model() {
    let folder = PathBuf::from(std::env::var_os("DUEBRIDGE_PUBLIC_DATA").unwrap()).join("idoc");
    let world = World::with(|world| world.use_model(MATERIALS, &["things"]));
    for (file, repeats_are_duplicates, row) in [
        (
            "R1CH01007_RAW_MAT_IDOC.xml",
            0,
            json!({"id": "R1CH01007", "text": "R1CH01007", "unit": "EA", "weight": null}),
        ),
        (
            "S1SP02677_FINISHED_MAT_IDOC.xml",
            0,
            json!({"id": "S1SP02677", "text": "Gold Ring", "unit": "EA", "weight": null}),
        ),
        ("DELVRY03_Avon.xml", 1, json!({"id": "Avon", "text": null, "unit": "KGM", "weight": "82"})),
    ] {
        let body = std::fs::read(folder.join(file)).unwrap();
        for duplicates in [0, repeats_are_duplicates] {
            let (_, load) = world.send("POST", IDOCS, &[], &body);
            assert_eq!(pick(&load, "count set_aside duplicates"), json!([1, 0, duplicates]), "{file}");
        }
        assert_eq!(world.settle()["stored"], 1);
        assert_eq!(world.loader.lock().loader.row("things", row["id"].as_str().unwrap()), Some(row));
    }
}

#[test]
fn an_idoc_is_a_duplicate_only_of_one_with_its_content_and_time_and_a_test_is_set_aside() {
    let mut world = World::new();
    world.load("customer,name\n1,One\n");
    world.stop();
    // This is how 0.1.0 remembered an IDoc.
    let store = duebridge_storage::open(&world.path().join("data"), None, "hub").unwrap().store;
    store.swap("hub/customers/seen", r#"["ERP100","100","1"]"#, None, Some(&1_u64.to_be_bytes())).unwrap();
    drop(store);
    let world = world.started();
    let counts = |idoc: String| pick(&world.ok("POST", IDOCS, idoc), "duplicates set_aside");
    for (serial, duplicates) in [("20200101120000", 0), (NOON, 0), (NOON, 1)] {
        assert_eq!(counts(debmas(1, serial, KUNNR)), json!([duplicates, 0]));
    }
    assert_eq!(counts(debmas(2, NOON, KUNNR).replace("<MANDT>", "<TEST>X</TEST><MANDT>")), json!([0, 1]));
}
