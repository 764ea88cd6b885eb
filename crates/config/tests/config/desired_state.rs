use duebridge_config::{DesiredState, Invalid};
use serde_json::{Value, json};

const TOML: &str = r#"
id = "musterstadt"
name = "Stadtwerke Münster"
holidays = [2026-12-25]
[sap]
base_url = "https://sap.example.com/s4"
time_zone = "Europe/Lisbon"
[delivery]
url = "https://loader.example.com/v1"
[secrets]
sap = "sap"
loader = "loader"
"#;

fn document() -> Value {
    json!({
        "id": "musterstadt", "name": "Stadtwerke Münster", "holidays": ["2026-12-25"],
        "sap": {"base_url": "https://sap.example.com/s4", "time_zone": "Europe/Lisbon"},
        "delivery": {"url": "https://loader.example.com/v1"},
        "secrets": {"sap": "sap", "loader": "loader"},
    })
}

fn with(path: &str, value: Value) -> Result<DesiredState, Invalid> {
    let mut document = document();
    *path.split('.').fold(&mut document, |at, name| &mut at[name]) = value;
    DesiredState::from_json(document)
}

#[test]
fn what_is_left_out_takes_its_default_and_the_result_reads_back() {
    let state = DesiredState::from_json(document()).unwrap();
    let written = serde_json::to_value(&state).unwrap();
    assert_eq!(written["schedule"], json!({"cron": "0 6 * * *", "time_zone": "Europe/Lisbon"}));
    assert_eq!(written["retry"], json!({"attempts": 6, "max_wait_seconds": 60}));
    assert_eq!((state.sap.page_size, state.sap.overlap_days, state.delivery.batch_size), (5000, 3, 5000));
    assert_eq!((state.variant.as_str(), state.objects.len(), state.retention_days), ("s4-fica", 5, 90));
    assert_eq!(state.delivery.api.route("debtors", false).1, "/batches/debtors");
    assert_eq!(DesiredState::from_json(written).unwrap(), state);
}

#[test]
fn every_way_of_saving_gives_the_same_state() {
    let clean = DesiredState::from_json(document()).unwrap();
    let pretty = format!("{:#}", document());
    let commented = format!("// ours\n{}", pretty.replace("\"loader\"\n", "\"loader\", /* \" */ // x\n"));
    for text in [TOML, &pretty, &commented] {
        for text in [text.to_owned(), text.replace('\n', "\r\n"), text.replace('\n', "\r")] {
            let marked = format!("\u{feff}{text}");
            let saved: [Vec<u8>; 5] = [
                text.clone().into(),
                marked.clone().into(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                text.chars().map(|c| c as u8).collect(),
            ];
            for bytes in saved {
                assert_eq!(DesiredState::parse(&bytes).unwrap(), clean);
            }
        }
    }
}

#[test]
fn a_fault_names_its_field_and_remedy_but_never_the_value() {
    for (field, value, remedy) in [
        ("sap.page_sise", json!("hunter2"), "did you mean `page_size`"),
        ("retention", json!(null), "did you mean `retention_days`"),
        ("sap.password", json!("hunter2"), "belong in a secret"),
        ("sap.page_size", json!("hunter2"), "whole number"),
        ("sap.start_date", json!("hunter2"), "2026-03-31"),
        ("sap.time_zone", json!("hunter2"), "IANA"),
        ("sap.client", json!(100), "in quotes"),
        ("sap.base_url", json!("https://me:hunter2@sap.example.com"), "in the secret"),
        ("sap.base_url", json!("https://sap.example.com?key=hunter2"), "in the secret"),
        ("sap.base_url", json!("http://hunter2.example.com"), "allow_http"),
        ("sap.base_url", json!("http://127.0.0.1.example.com"), "allow_http"),
        ("sap", json!(["hunter2"]), "named fields"),
        ("secrets.sap", json!({"password": "hunter2"}), "in quotes"),
        ("secrets.sap", json!("me:hunter2"), "not its value"),
        ("secrets.sap", json!("../hunter2"), "inside the secrets folder"),
        ("secrets.loader", json!(null), "is required"),
        ("delivery.method", json!("hunter2"), "`api`, `sftp`"),
        ("delivery.url", json!("sftp://hunter2/in"), "set `method`"),
        ("delivery.batch_size", json!(5001), "1 to 5000"),
        ("delivery.api.auth_prefix", json!("Bearer hunter2"), "in the secret"),
        ("delivery.csv.date_format", json!("DD.MM.YYYY"), "%d.%m.%Y"),
        ("schedule.cron", json!("hunter2"), "five fields"),
        ("schedule.cron", json!("0 0 6 * * *"), "five fields"),
        ("schedule.cron", json!("0 6 30 2 *"), "never comes"),
    ] {
        let text = with(field, value).unwrap_err().to_string();
        assert!(text.starts_with(&format!("`{field}`")) && text.contains(remedy), "{field}: {text}");
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn broken_syntax_names_the_line_without_quoting_it() {
    for text in
        ["id = \"a\"\ntoken = hunter2\n", "{\n\"token\": hunter2}", "{\"id\": \"a\",\n\"id\": \"hunter2\"}"]
    {
        let error = DesiredState::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
    }
    for text in
        [format!("{{\"a\":{}", "[".repeat(100_000)), format!("a={}", "[".repeat(100_000)), String::new()]
    {
        assert!(DesiredState::parse(text.as_bytes()).is_err());
    }
}

#[test]
fn plain_http_passes_for_loopback() {
    for url in ["http://127.0.0.1:8080", "http://localhost/s4", "http://[::1]:80"] {
        assert_eq!(with("sap.base_url", json!(url)).unwrap().sap.base_url, url);
    }
}

#[test]
fn the_third_secret_is_needed_only_with_a_control_plane() {
    assert!(with("status", json!("paused")).is_ok());
    let error = with("control_plane_url", json!("https://control.example.com")).unwrap_err();
    assert_eq!(error.errors[0].field, "secrets.control_plane");
}

#[test]
fn characters_pasted_from_a_web_page_are_named_as_the_cause() {
    for text in ["id\u{a0}= \"a\"", "{“id”: “a”}"] {
        assert!(DesiredState::parse(text.as_bytes()).unwrap_err().to_string().contains("curly quotes"));
    }
}

#[test]
fn dotted_keys_within_brackets_cannot_overflow_the_stack() {
    for (parts, cause) in [(70, "dotted key"), (8, "dotted key"), (2, "`x`")] {
        let opening = format!("{{{} = ", vec!["a"; parts].join("."));
        let text = format!("x = {}1{}", opening.repeat(70), "}".repeat(70));
        assert!(DesiredState::parse(text.as_bytes()).unwrap_err().to_string().contains(cause));
    }
}
