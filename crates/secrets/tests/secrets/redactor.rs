use std::borrow::Cow;

use duebridge_secrets::{Redactor, SapSecret, basic_credentials};

fn redactor(user: &str, password: &str) -> Redactor {
    let json = serde_json::json!({"username": user, "password": password}).to_string();
    SapSecret::parse("sap", &json).unwrap().redactor()
}

#[test]
fn a_secret_is_removed_in_each_spelling() {
    let password = "pä \"s/s+&";
    let basic = basic_credentials("COMM_USER", password);
    for echo in [
        password,
        "COMM_USER",
        basic.trim_end_matches('='),
        r#"pä \"s/s+&"#,
        r#"pä \"s\/s+&"#,
        r#"p\u00e4 \"s/s+&"#,
        r#"p\u00E4 \"s/s\u002B\u0026"#,
        "p%C3%A4%20%22s%2Fs%2B%26",
        "p%c3%a4+%22s%2fs%2b%26",
        "pä &quot;s/s+&amp;",
    ] {
        let redactor = redactor("COMM_USER", password);
        assert_eq!(redactor.text(&format!("<{echo}>")), "<[redacted]>");
        assert_eq!(*redactor.bytes(format!("x{echo}x").as_bytes()), *b"x[redacted]x");
    }
}

#[test]
fn short_values_do_not_damage_rows_that_merely_contain_them() {
    let redactor = redactor("1000", "test");
    assert!(matches!(redactor.bytes(br#"{"CompanyCode":"1000","Text":"latest"}"#), Cow::Borrowed(_)));
    assert_eq!(redactor.text("test for 1000"), "[redacted] for [redacted]");
}

#[test]
fn overlapping_secrets_and_a_cut_leave_no_part_behind() {
    let redactor = redactor("abcdefgh12", "12345678");
    assert_eq!(redactor.text("abcdefgh12345678!"), "[redacted]!");
    assert_eq!(redactor.excerpt("a\n\tb 12345678", 8), "a b [red...");
}

#[test]
fn a_password_that_is_also_the_short_user_name_is_taken_out_of_rows() {
    assert_eq!(*redactor("sapuser", "sapuser").bytes(br#"{"Echo":"sapuser"}"#), *br#"{"Echo":"[redacted]"}"#);
}
