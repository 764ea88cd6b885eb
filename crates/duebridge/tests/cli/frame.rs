use crate::duebridge;

#[test]
fn completions_are_printed_for_every_shell() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let output = duebridge().args(["completions", shell]).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8(output.stdout).unwrap().contains("log-format"), "{shell}");
        assert!(output.stderr.is_empty());
    }
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = duebridge().args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
#[cfg(target_os = "linux")]
fn output_lost_to_a_full_disk_is_a_failure_in_the_chosen_log_format() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output =
        duebridge().args(["completions", "bash", "--log-format", "json"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let line: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    assert!(line["message"].as_str().unwrap().starts_with("the output is incomplete"));
}

#[test]
fn a_misspelt_log_level_is_bad_usage() {
    let output = duebridge().args(["completions", "bash"]).env("DUEBRIDGE_LOG", "inof").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("info"));
}
