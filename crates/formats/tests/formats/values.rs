use super::*;

fn file(name: &str, cells: &[&str]) -> String {
    cells.iter().fold(format!("id;{name}\n"), |file, cell| format!("{file}1;{cell}\n"))
}

#[track_caller]
fn column(name: &str, cells: &[&str]) -> Json {
    rows(file(name, cells)).as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn numbers_are_read_exactly() {
    for (cell, number) in [
        ("1.234,56", "1234.56"),
        ("1,234.56", "1234.56"),
        ("1'234.50", "1234.50"),
        ("1.234.567", "1234567"),
        ("12,50-", "-12.50"),
        ("0.123", "0.123"),
        ("1234,567", "1234.567"),
        ("+,5", "0.5"),
        ("1.234E+3", "1234"),
        ("25e-3", "0.025"),
        ("-0", "0"),
        ("12345678901234567.89", "12345678901234567.89"),
    ] {
        assert_eq!(column("amount", &[cell]), json!([number]), "{cell}");
    }
    assert_eq!(rows(r#"{"amount": 12345678901234567.89}"#)[0]["amount"], "12345678901234567.89");
    assert_eq!(column("count", &["12.0", "1.000.000", "7-"]), json!([12, 1_000_000, -7]));
}

#[test]
fn an_unreadable_value_names_its_column_and_not_itself() {
    let too_long = "9".repeat(40);
    let numbers =
        ["NaN", "#N/A", "ca. 5", "1,23,4", "1.2.3", "-5-", "-", ".", "1e999", "1,234.567.8", &too_long];
    let dates = ["31.02.2026", "31.03.26", "46112", "2026-13-01", "1/2-2026", "2026-03-31x", "31.03.20261"];
    let times = ["2026-03-31T25:00:00Z", "2026-03-31 10", "2026-03-31T10:00:00+1", "2026-03-31 10:00 CET"];
    for (name, cells) in [
        ("amount", &numbers[..]),
        ("count", &["1,5"]),
        ("since", &dates),
        ("at", &times),
        ("gone", &["maybe"]),
    ] {
        for cell in cells {
            let value = column(name, &[cell]);
            let reason =
                value[0]["unreadable"].as_str().unwrap_or_else(|| panic!("{cell} was read as {value}"));
            assert!(reason.starts_with(&format!("`{name}` is not")) && !reason.contains(cell), "{reason}");
        }
    }
}

#[test]
fn any_row_of_a_column_settles_the_others() {
    assert_eq!(column("amount", &["1.234", "5,5"]), json!(["1234", "5.5"]));
    assert_eq!(column("amount", &["1.234", "5.5"]), json!(["1.234", "5.5"]));
    assert_eq!(column("amount", &["1,234", "5.5"]), json!(["1234", "5.5"]));
    assert_eq!(column("since", &["03/04/2026", "31/03/2026"]), json!(["2026-04-03", "2026-03-31"]));
    assert_eq!(column("since", &["3/4/2026", "3/31/2026"]), json!(["2026-03-04", "2026-03-31"]));
    assert_eq!(column("since", &["04/04/2026"]), json!(["2026-04-04"]));
}

#[test]
fn what_nothing_settles_is_refused_by_column() {
    for (name, cells) in [
        ("amount", &["7", "1.234"][..]),
        ("amount", &["1.5", "1,234", "1,5"]),
        ("since", &["31.03.2026", "03/04/2026"]),
        ("at", &["2026-03-31", "03-04-2026 10:00"]),
    ] {
        let error = refused(file(name, cells));
        assert_eq!(
            (error.kind, error.line, error.column.as_deref()),
            (Cause::Ambiguous, Some(3), Some(name))
        );
        assert!(error.detail.contains(name));
    }
}

#[test]
fn the_model_or_the_request_settles_a_column() {
    assert_eq!(column("price", &["1.234"]), json!(["1234"]));
    assert!(column("price", &["12.5"])[0]["unreadable"].is_string());
    assert_eq!(column("born", &["03/04/26", "2026-03-04"]), json!(["2026-03-04", "2026-03-04"]));
    let told = Conventions {
        decimal_mark: Some(DecimalMark::Comma),
        date_order: Some(DateOrder::MonthFirst),
        ..berlin()
    };
    let rows = read_with(b"amount;since\n1.234;03/04/2026\n", &told).unwrap();
    assert_eq!(rows[0].1, json!({"amount": "1234", "since": "2026-03-04"}));
}

#[test]
fn dates_and_times_are_read_in_every_usual_spelling() {
    for cell in [
        "2026-03-31",
        "31.03.2026",
        "31.3.2026",
        "20260331",
        "2026/03/31",
        "31 Mar 2026",
        "31-MAR-2026",
        "31. März 2026",
        "March 31, 2026",
        "2026-03-31 00:00:00",
        "2026-03-30T22:00:00Z",
    ] {
        assert_eq!(column("since", &[cell]), json!(["2026-03-31"]), "{cell}");
    }
    assert_eq!(column("since", &["00000000", "00.00.0000"]), json!([null, null]));
    for cell in [
        "2026-03-31T12:30:00Z",
        "2026-03-31t12:30:00.000z",
        "2026-03-31 18:00:00+05:30",
        "2026-03-31T08:30:00-0400",
        "2026-03-31 12:30:00 UTC",
        "31.03.2026 14:30",
        "3/31/2026 2:30:00 PM",
        "20260331143000",
    ] {
        assert_eq!(column("at", &[cell]), json!(["2026-03-31T12:30:00Z"]), "{cell}");
    }
}
