use super::*;

const CLEAN: &str = "id,full_name,amount\n1,Müller € GmbH,1234.56\n2,\"Weiß, \"\"Jo\"\"\nc/o\",-12.50\n";

fn clean() -> Json {
    json!([
        {"id": "1", "full_name": "Müller € GmbH", "amount": "1234.56"},
        {"id": "2", "full_name": "Weiß, \"Jo\"\nc/o", "amount": "-12.50"},
    ])
}

#[test]
fn every_encoding_and_line_end_gives_the_clean_result() {
    for end in ["\n", "\r\n", "\r"] {
        let text = CLEAN.replace('\n', end);
        let marked = format!("\u{feff}{text}");
        let little = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let big = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
        let windows = encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
        let dos = format!("{text}\u{1a}").into_bytes();
        for body in [little(&marked), big(&marked), windows, dos, marked.into_bytes()] {
            assert_eq!(rows(body), clean());
        }
    }
}

#[test]
fn every_layout_gives_the_clean_result() {
    let name = "\"Weiß, \"\"Jo\"\"\nc/o\"";
    for body in [
        format!("id;full_name;amount\n1;Müller € GmbH;1.234,56\n2;{name};12,50-"),
        format!(
            "AMOUNT \t Full Name\tId\t\n1,234.56\tMüller € GmbH\t1\t\n\n \n(12.50)\t{name}\t2\t\n\t\t\t\n"
        ),
        format!(
            "sep=;\n\"Debtors, 5\" list\nid;all\n\nid;fullName;x;amount\n1;Müller € GmbH;;1 234,56\n2;{name};y;−12,50\n"
        ),
        format!(
            "[Export]\n\"id\", \"full_name\", \"amount\"\n1, Mu\u{308}ller\u{a0}€ GmbH\0, 1234.56\n2, {name} , -12.50\n"
        ),
        format!(
            "id,full_name,amount\n1,Müller € GmbH,1234.56\n\u{feff}id,full_name,amount\n2,{name},-12.50\n"
        ),
        format!("id;\"Full\nName\";amount\n1;Müller € GmbH;1234,56\n2;{name};-12,50\n"),
        serde_json::to_string_pretty(&clean()).unwrap().replace("\"-12.50\"", "-12.50"),
        format!("{}\n \n{:#}", clean()[0], clean()[1]).replace("full_name", "Full Name"),
    ] {
        assert_eq!(rows(&body), clean(), "{body}");
    }
}

#[test]
fn an_encoding_is_judged_by_the_whole_file() {
    let mut body = format!("id,full_name\r\n{}", "1,plain\r\n".repeat(200_000)).into_bytes();
    body.extend(b"2,M\xfcller\r\n");
    let rows = read_with(&body, &berlin()).unwrap();
    assert_eq!(rows.last().unwrap(), &(200_002, json!({"id": "2", "full_name": "Müller"})));
}

#[test]
fn empty_is_absent_and_only_null_or_the_marker_clears() {
    let expected = json!([{"id": "1", "amount": null}]);
    assert_eq!(rows("id,full_name,amount\n1,,<clear>\n"), expected);
    assert_eq!(rows(r#"{"id": 1, "full_name": "", "amount": null}"#), expected);
}

#[test]
fn a_file_without_rows_is_an_empty_load() {
    for body in ["id,amount\n", "id,amount", "[ ]"] {
        assert_eq!(rows(body), json!([]));
    }
}

#[test]
fn a_broken_body_is_refused_with_its_line() {
    let cases: [(&[u8], u64, &str); 19] = [
        (b" \n", 1, "empty"),
        (b"id,full_name\n1,a\n\n2,\"cut\noff", 4, "never closed"),
        (b"id,full_name\r\n1,\"a\r\nb\"\r\n2,b,c\r\n", 4, "row has 3"),
        (b"id,full_name,amount\n1,Meier, Jo,\n", 2, "row has 4"),
        (b"id,full_name,\n1,a,b\n", 2, "row has 3"),
        (b"id,full_name,amount\n1,a,1\n2,b", 3, "cut off"),
        (b"id,full_name\n1,\"a\"b\n", 2, "closing quote"),
        (b"id,full_name,ID\n1,a,2\n", 1, "two columns"),
        (b"1,a\n2,b\n", 1, "`full_name`"),
        (b"id,full_name1,a2,b", 1, "--data-binary"),
        (b"\xef\xbb\xbfid,full_name\n1,M\xc3\xbcller\n2,M\xfcller\n", 3, "not UTF-8"),
        (b"[{\"id\": 1},\n{\"id\": 2}", 2, "cut off"),
        (b"[{\"id\": 1},\n{\"id\":\n 2,}]", 3, "trailing comma"),
        (b"{\"id\": 1}\n{\"id\": \"2", 2, "EOF"),
        (b"[{\"id\": 1},\n2]", 2, "object must start"),
        (b"[{\"id\": 1}]\n[]", 2, "follows the end"),
        (b"{\"items\": [{\"id\": 1}]}", 1, "bare array"),
        (b"[{\"id\": 1},\x0c{\"id\": 2}]", 1, "object must start"),
        (b"<DEBMAS07/>", 1, "`idocs`"),
    ];
    for (body, line, cause) in cases {
        let error = refused(body);
        assert!(error.line == Some(line) && error.detail.contains(cause), "{error:?}, wanted {cause}");
    }
}

#[test]
fn a_workbook_is_told_to_be_saved_as_csv() {
    let xml = b"<?xml version=\"1.0\"?><Workbook xmlns=\"urn:schemas-microsoft-com:office:spreadsheet\">";
    for body in [&b"PK\x03\x04\x14\0"[..], b"\xd0\xcf\x11\xe0\xa1\xb1", xml] {
        assert!(refused(body).detail.contains("save it as CSV"));
    }
}

#[test]
fn endless_rows_and_deep_nesting_are_refused() {
    assert_eq!(refused(format!("id\n{}", "ü".repeat(MAX_ITEM_BYTES / 2 + 1))).kind, Cause::TooLarge);
    assert!(refused(format!("id\n{}", "1,".repeat(20_000))).detail.contains("16,384"));
    assert!(refused(format!("{{\"x\": {}", "[".repeat(100_000))).detail.contains("nested"));
}

#[test]
fn json_lists_are_read_and_a_wrong_shape_spoils_only_its_field() {
    assert_eq!(
        rows(r#"[{"tags": [{"tag": "a", "weight": 1.250}]}, {"id": [1], "tags": 3}, {"id": 1, "ID": 2}]"#),
        json!([
            {"tags": [{"tag": "a", "weight": "1.250"}]},
            {
                "id": {"unreadable": "`id` must be one value, not a list or an object"},
                "tags": {"unreadable": "`tags` must be a list of objects"},
            },
            {"id": {"unreadable": "`id` stands twice in one object"}},
        ])
    );
}
