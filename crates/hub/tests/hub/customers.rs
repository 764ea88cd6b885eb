//! `customer-master`, given IDocs as SAP sends them.

use serde_json::{Value, json};

use crate::idocs::{adrmas, debmas};
use crate::world::*;

const NAME: &str = "<KUNNR>0000001001</KUNNR><NAME1>Muster GmbH</NAME1>";
const PLACE: &str = "<STRAS>Weg 3</STRAS><PSTLZ>12345</PSTLZ><ORT01>Bonn</ORT01><LAND1>DE</LAND1>";
const RING: &str = "<E1BPAD1VL><STREET>Ring</STREET><POSTL_COD1>01067</POSTL_COD1><CITY>Dresden</CITY><COUNTRY>DE</COUNTRY></E1BPAD1VL>";
const BEFORE: &str = "20260101120000";
const AFTER: &str = "20260401120000";

fn after(world: &World, idoc: impl ToString, fields: &str) -> Value {
    assert_eq!(world.ok("POST", IDOCS, idoc)["set_aside"], 0);
    world.settle();
    pick(&world.debtor(1001), fields)
}

#[test]
fn the_newer_address_counts_and_a_debmas_without_one_clears_none() {
    let world = World::new();
    let whole = format!("{NAME}<NAME2>&amp; Co. KG</NAME2>{PLACE}");
    let first = after(&world, debmas(1, BEFORE, &whole), "name street postal_code country");
    assert_eq!(first, json!(["Muster GmbH & Co. KG", "Weg 3", "12345", "DE"]));
    assert_eq!(after(&world, adrmas(2, "KNA1", RING), "street city"), json!(["Ring", "Dresden"]));
    assert_eq!(after(&world, debmas(3, BEFORE, &whole), "city"), json!(["Dresden"]));
    assert_eq!(after(&world, debmas(4, AFTER, NAME), "name city"), json!(["Muster GmbH", "Dresden"]));
    assert_eq!(after(&world, debmas(5, AFTER, &whole), "street city"), json!(["Weg 3", "Bonn"]));
}

#[test]
fn an_adrmas_is_the_whole_main_address() {
    let world = World::new();
    let mail =
        |flags: &str, to: &str| format!("<E1BPADSMTP>{flags}<E_MAIL>{to}@example.com</E_MAIL></E1BPADSMTP>");
    let unused = mail("<FLG_NOUSE>X</FLG_NOUSE>", "former");
    let mails = format!("{RING}{unused}{}{}", mail("", "other"), mail("<STD_NO>X</STD_NO>", "standard"));
    assert_eq!(after(&world, adrmas(1, "KNA1", &mails), "email"), json!(["standard@example.com"]));
    assert_eq!(after(&world, adrmas(2, "KNA1", &format!("{RING}{unused}")), "email"), json!([null]));

    let elsewhere = RING.replace("Dresden", "Elsewhere");
    let second = adrmas(3, "KNA1", &format!("<CONTEXT>0002</CONTEXT>{elsewhere}"));
    assert_eq!(after(&world, second, "city"), json!(["Dresden"]));
    let script = elsewhere.replace("<STREET>", "<ADDR_VERS>K</ADDR_VERS><STREET>");
    assert_eq!(after(&world, adrmas(4, "KNA1", &format!("{script}{RING}")), "city"), json!(["Dresden"]));
    let boxed = RING.replace("<STREET>Ring</STREET>", "<PO_BOX>1010</PO_BOX>").replace("COD1", "COD2");
    assert_eq!(
        after(&world, adrmas(5, "KNA1", &boxed), "street postal_code"),
        json!(["Postfach 1010", "01067"])
    );
}

#[test]
fn a_number_that_comes_again_with_other_content_is_no_duplicate() {
    let world = World::new();
    let duplicates = |idoc: String| world.ok("POST", IDOCS, idoc)["duplicates"].clone();
    let first = debmas(1, BEFORE, NAME);
    assert_eq!(world.ok("POST", IDOCS, first.replace("E1KNA1M", "E1OTHER"))["set_aside"], 1);
    assert_eq!([duplicates(first.clone()), duplicates(first.replace("><", ">\n  <"))], [0, 1]);
    assert_eq!(
        after(&world, debmas(1, AFTER, &NAME.replace("Muster", "Copy")), "name"),
        json!(["Copy GmbH"])
    );
}

#[test]
fn definition_names_and_an_idoc_without_a_control_record_are_read() {
    let world = World::new();
    let defined = debmas(1, BEFORE, NAME).replace("E1KNA1M", "E2KNA1M005");
    assert_eq!(after(&world, defined, "name"), json!(["Muster GmbH"]));
    let bare = format!("<DEBMAS06><IDOC><E1KNA1M>{NAME}{PLACE}</E1KNA1M></IDOC></DEBMAS06>");
    assert_eq!(after(&world, bare, "city"), json!(["Bonn"]));
}

#[test]
fn in_the_hour_that_autumn_repeats_the_later_number_wins() {
    let world = World::new();
    after(&world, debmas(2, "20251026021000", &NAME.replace("Muster", "Second")), "name");
    assert_eq!(after(&world, debmas(1, "20251026025000", NAME), "name"), json!(["Second GmbH"]));
}

#[test]
fn soap_is_answered_with_soap() {
    let world = World::new();
    let envelope = |version: &str, body: &str| {
        format!("<s:Envelope xmlns:s=\"{version}\"><s:Body>{body}</s:Body></s:Envelope>")
    };
    let (old, new) = ("http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope");
    let packet = (debmas(4, BEFORE, NAME) + &debmas(5, BEFORE, NAME)).replace("</DEBMAS07><DEBMAS07>", "");
    for (path, body, status, parts) in [
        (IDOCS, envelope(old, &packet), 200, ["<DEBMAS07Response", "4</TransferId><DbId>", "5</TransferId>"]),
        (IDOCS, envelope(new, &packet), 200, [new, "<DEBMAS07Response", "<IdocAssign>"]),
        (IDOCS, envelope(old, "<DEBMAS07>"), 500, ["<soap:Fault>", "soap:Client", "well-formed"]),
        ("/api/data-feeds/epr/idocs", envelope(new, &packet), 400, ["<soap:Fault>", "soap:Sender", "`erp`"]),
    ] {
        let (found, answer) = world.send("POST", path, &[], body.as_bytes());
        assert!(
            found == status && parts.iter().all(|part| answer.as_str().unwrap().contains(part)),
            "{answer}"
        );
    }
}

#[test]
fn a_connection_test_passes_and_a_flat_file_is_told_the_port_setting() {
    let world = World::new();
    assert_eq!(["GET", "HEAD"].map(|method| world.send(method, IDOCS, &[], b"").0), [200; 2]);
    let (status, problem) =
        world.send("POST", IDOCS, &[], b"EDI_DC40  1000000000000000005750 3012  DEBMAS07\n");
    assert!(status == 415 && problem["detail"].as_str().unwrap().contains("WE21"), "{problem}");
}
