use super::*;

pub(super) fn order(control: &str, head: &str) -> String {
    format!(
        "<ORDERS05>\n<IDOC BEGIN=\"1\"><EDI_DC40 SEGMENT=\"1\"><IDOCTYP>ORDERS05</IDOCTYP>{control}</EDI_DC40>\n\
         <E1HEAD SEGMENT=\"1\">{head}</E1HEAD></IDOC>\n</ORDERS05>"
    )
}

fn head(fields: &str) -> Json {
    idocs(order("", fields)).unwrap()[0]["content"]["E1HEAD"][0].clone()
}

#[test]
fn a_missing_field_clears_and_a_slash_keeps() {
    assert_eq!(
        head("<ID>1</ID><NETWR>/</NETWR><DATUM/>"),
        json!({"ID": "1", "/ACME/NOTE": null, "DATUM": null})
    );
}

#[test]
fn values_are_read_as_sap_writes_them() {
    let fields = "<ID>A &amp; B&#xFC;<![CDATA[<]]></ID><_-ACME_-NOTE>n</_-ACME_-NOTE><NETWR>   1.250-</NETWR>\
                  <DATUM>00000000</DATUM><E1LINE><POSNR>000010</POSNR></E1LINE><Z1X><ID>9</ID></Z1X><E1LINE/>";
    assert_eq!(
        head(fields),
        json!({"ID": "A & Bü<", "/ACME/NOTE": "n", "NETWR": "-1.250", "DATUM": null, "E1LINE": [{"POSNR": 10}, {"POSNR": null}]})
    );
}

#[test]
fn envelopes_namespaces_and_latin_1_change_nothing() {
    let plain = order("", "<NAME>Müller</NAME>");
    let prefixed =
        plain.replace("ORDERS05>\n", "n:ORDERS05 xmlns:n=\"urn:x\">\n").replace("</ORDERS05", "</n:ORDERS05");
    let soap = format!("<s:Envelope xmlns:s=\"urn:s\"><s:Header/><s:Body>{prefixed}</s:Body></s:Envelope>");
    let latin =
        format!("<?xml version='1.0' encoding='ISO-8859-1'?>{}", plain.replace("EDI_DC40", "EDI_DC40_U"));
    let untyped = plain.replace("<IDOCTYP>ORDERS05</IDOCTYP>", "");
    for body in [soap.as_bytes(), &encoding_rs::WINDOWS_1252.encode(&latin).0, untyped.as_bytes()] {
        assert_eq!(idocs(body).unwrap()[0]["content"]["E1HEAD"][0]["NAME"], "Müller");
    }
}

#[test]
fn the_time_is_the_serial_else_the_creation_else_none() {
    let created = "<CREDAT>20260115</CREDAT><CRETIM>120000</CRETIM>";
    for (control, time) in [
        (format!("{created}<SERIAL>20260701120000</SERIAL>"), json!("2026-07-01T10:00:00Z")),
        (format!("{created}<SERIAL>00000000000000000042</SERIAL>"), json!("2026-01-15T11:00:00Z")),
        ("<CREDAT>2026-01-15</CREDAT><CRETIM>24:00:00</CRETIM>".into(), json!("2026-01-15T23:00:00Z")),
        ("<SERIAL>20261025023000</SERIAL>".into(), json!("2026-10-25T00:30:00Z")),
        ("<CREDAT>00000000</CREDAT>".into(), Json::Null),
    ] {
        assert_eq!(idocs(order(&control, "")).unwrap()[0]["time"], time, "{control}");
    }
}

#[test]
fn only_an_idoc_with_a_number_has_an_identity() {
    let identity = |number: &str| {
        let control = format!("<MANDT>100</MANDT><DOCNUM>{number}</DOCNUM><SNDPRN>ERP</SNDPRN>");
        idocs(order(&control, "")).unwrap()[0]["identity"].clone()
    };
    assert!(identity("42").is_string());
    assert_eq!(identity("0000000000000042"), identity("42"));
    assert_eq!([identity(""), identity("0000000000000000")], [Json::Null, Json::Null]);
}

#[test]
fn an_unknown_type_keeps_its_line_and_text() {
    let body = order("", "<ID>1</ID>").replace("ORDERS", "MATMAS");
    let found = &idocs(&body).unwrap()[0];
    assert!(found["content"].as_str().unwrap().contains("no IDoc type `MATMAS`"));
    assert_eq!((&found["line"], &found["source"]), (&json!(2), &json!(body[11..body.len() - 12])));
}

#[test]
fn no_cut_off_document_is_accepted() {
    let body = order("<DOCNUM>1</DOCNUM>", "<ID>A &amp; B</ID>");
    for length in 0..body.len() {
        assert!(idocs(&body[..length]).is_err(), "{}", &body[..length]);
    }
}

#[test]
fn broken_and_hostile_documents_are_refused_with_their_line() {
    let entity =
        format!("<?xml version=\"1.0\"?>\n<!DOCTYPE a [<!ENTITY x \"y\">]>{}", order("", "<ID>&x;</ID>"));
    for (body, line, cause) in [
        (entity, 2, "DOCTYPE"),
        (order("", "<ID>&x;</ID>"), 3, "entity"),
        (order("", "<ID>A & B</ID>"), 3, "well-formed"),
        (order("", "<ID>1</NAME>"), 3, "well-formed"),
        (order("", &"<a>".repeat(100_000)), 3, "nested"),
        (order("", &"x".repeat(MAX_ITEM_BYTES + 100_000)), 2, "16 MiB"),
        (order("", "").repeat(2), 4, "second root"),
        (order("", "") + "x", 4, "outside"),
        ("<html><body>Log on</body></html>".into(), 1, "no `IDOC`"),
        ("id,name\n".into(), 1, "not XML"),
    ] {
        let error = idocs(body).unwrap_err();
        assert!(error.line == Some(line) && error.detail.contains(cause), "{error:?}, wanted {cause}");
    }
}
