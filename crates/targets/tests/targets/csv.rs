use duebridge_config::CsvSettings;
use duebridge_engine::target::{Column, ColumnKind, Format, Shape};
use duebridge_targets::CsvFormat;

const ROW: &str = r#"{"id":"7","name":"Müller; \"Söhne\",\nKG 1.5","amount":"-12345678901234567.89","due":"2031-02-03","count":-3,"blocked":true,"parts":[{"due":"2031-02-03","amount":"1.50"}]}"#;

fn file(settings: &CsvSettings, rows: &[&str]) -> String {
    use ColumnKind::*;
    let columns = [
        ("name", Text),
        ("amount", Decimal),
        ("due", Date),
        ("count", Integer),
        ("blocked", Boolean),
        ("parts", Nested),
    ];
    let shape = Shape {
        object: "items".into(),
        columns: columns.map(|(name, kind)| Column { name: name.into(), kind }).into(),
    };
    let format = CsvFormat::new(settings);
    let framing = format.framing(&shape);
    assert!(framing.separator.is_empty() && framing.tail.is_empty());
    let mut body = framing.head;
    rows.iter().for_each(|row| format.encode(&shape, row.as_bytes(), &mut body));
    String::from_utf8(body).unwrap()
}

#[test]
fn rows_nulls_and_deletes_fill_the_same_columns() {
    let rows = [ROW, r#"{"id":"8","amount":null,"name":"null"}"#, r#"{"id":"9","deleted":true}"#];
    let expected = [
        "id,name,amount,due,count,blocked,parts,deleted",
        "7,\"Müller; \"\"Söhne\"\",\nKG 1.5\",-12345678901234567.89,2031-02-03,-3,true,\
         \"[{\"\"due\"\":\"\"2031-02-03\"\",\"\"amount\"\":\"\"1.50\"\"}]\",false",
        "8,null,,,,,,false",
        "9,,,,,,,true\r\n",
    ];
    assert_eq!(file(&CsvSettings::default(), &rows), expected.join("\r\n"));
}

#[test]
fn german_settings_change_amounts_and_dates_but_neither_text_nor_json() {
    let settings = CsvSettings {
        separator: ';',
        decimal_mark: ',',
        date_format: "%d.%m.%Y".into(),
        guard_formulas: true,
    };
    let file = file(&settings, &[ROW]);
    let row = csv::ReaderBuilder::new()
        .delimiter(b';')
        .from_reader(file.as_bytes())
        .records()
        .next()
        .unwrap()
        .unwrap();
    let parts = r#"[{"due":"2031-02-03","amount":"1.50"}]"#;
    assert_eq!(
        row,
        vec![
            "7",
            "Müller; \"Söhne\",\nKG 1.5",
            "-12345678901234567,89",
            "03.02.2031",
            "-3",
            "true",
            parts,
            "false"
        ]
    );
}

#[test]
fn formulas_are_guarded_only_when_asked() {
    for text in ["=1+1", "+49 30", "-x", "@sum", "\tx", "\rx", "  =1"] {
        for (guard_formulas, expected) in [(false, text.to_owned()), (true, format!("'{text}"))] {
            let row = serde_json::json!({"id": text, "name": text}).to_string();
            let file = file(&CsvSettings { guard_formulas, ..CsvSettings::default() }, &[&row]);
            let row = csv::Reader::from_reader(file.as_bytes()).records().next().unwrap().unwrap();
            assert_eq!([&row[0], &row[1]], [&expected; 2]);
        }
    }
}
