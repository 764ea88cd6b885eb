use std::fs;

use duebridge_secrets::{ExposeSecret, LoaderSecret, LocalSecrets, Logon, SapSecret, SecretSource};

use duebridge_testkit::script::assert_says;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let json = "{\r\n  \"username\": \"u\",\r\n  \"password\": \"pä ss \",\r\n}\r\n";
    let marked = format!("\u{feff}{json}");
    let folder = tempfile::tempdir().unwrap();
    for bytes in [
        Vec::from(json),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        fs::write(folder.path().join("sap"), bytes).unwrap();
        let secret = SapSecret::load(&LocalSecrets::new(Some(folder.path())), "sap").unwrap();
        assert!(
            matches!(secret.logon, Logon::Basic { password, .. } if password.expose_secret() == "pä ss ")
        );
    }
}

#[test]
fn a_name_may_go_down_into_the_folder_but_not_out_of_it() {
    let outer = tempfile::tempdir().unwrap();
    fs::create_dir_all(outer.path().join("secrets/prod")).unwrap();
    fs::write(outer.path().join("secrets/prod/sap"), "inside").unwrap();
    fs::write(outer.path().join("outside"), "outside").unwrap();
    let secrets = LocalSecrets::new(Some(&outer.path().join("secrets")));
    assert_eq!(secrets.get("prod/sap").unwrap().expose_secret(), "inside");
    for name in ["../outside", "prod/../../outside", outer.path().join("outside").to_str().unwrap(), ""] {
        assert_says(secrets.get(name).unwrap_err(), &["leads out"]);
    }
    assert_says(secrets.get("no-such").unwrap_err(), &["secrets/no-such", "DUEBRIDGE_SECRET_NO_SUCH"]);
}

#[test]
fn a_faulty_secret_is_explained_without_its_value() {
    for (json, words) in [
        ("hunter2", "not valid JSON"),
        (r#"{"api_key": hunter2}"#, "not valid JSON"),
        (r#"{"hunter2": "x"}"#, "unknown field"),
        (r#"{"apiKey": "hunter2"}"#, "did you mean `api_key`"),
        (r#"{"api_key": ["hunter2"]}"#, "`api_key` that is no text"),
        (r#"{"api_key": "hunter2\nX: y"}"#, "line break"),
        (r#"{"password": "hunter2"}"#, "lacks `username`"),
        (r#"{"password": "hunter2", "client_id": "hunter2"}"#, "both"),
        (r#"{"api_key": "k", "origin": "hunter2"}"#, "`origin`"),
        (r#"{"api_key": "k", "ca": "/hunter2.pem"}"#, "not a path"),
        (r#"{"api_key": "k", "client_key": "hunter2"}"#, "no `client_certificate`"),
        ("{}", "no credentials"),
    ] {
        let error = SapSecret::parse("sap", json).unwrap_err();
        assert_says(&error, &["the secret `sap`", words]);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    let secret =
        SapSecret::parse("sap", r#"{"api_key":"hunter2","username":"hunter2","password":"hunter2"}"#);
    assert!(!format!("{:?}", secret.unwrap()).contains("hunter2"));
}

#[test]
fn an_origin_is_one_scheme_host_and_port() {
    let permits = |origin: &str, url: &str| {
        LoaderSecret::parse("loader", &format!(r#"{{"origin":"{origin}"}}"#))
            .unwrap()
            .origin
            .permits(url)
            .is_ok()
    };
    assert!(permits("https://a.example", "https://A.example:443/v1"));
    assert!(permits("sftp://A.example", "sftp://a.example:22/in"));
    for url in [
        "http://a.example",
        "https://a.example:8443",
        "https://a.example.b.example",
        "https://a.example@b.example",
    ] {
        assert!(!permits("https://a.example", url), "{url}");
    }
}
