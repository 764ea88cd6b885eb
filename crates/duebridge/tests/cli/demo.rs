use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::duebridge;
use crate::site::terminate;

#[test]
fn the_short_demo_goes_from_draft_through_error_to_active_and_can_be_repeated_in_one_folder() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let output = duebridge()
            .args(["demo", "--once", "--items", "400", "--data"])
            .arg(folder.path())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && text.contains("equals SAP's"), "{output:?}");
        let statuses = text.lines().filter_map(|line| line.rsplit_once(": ")).map(|(_, last)| last);
        let statuses: Vec<_> = statuses.filter(|word| ["draft", "active", "error"].contains(word)).collect();
        assert_eq!(statuses, ["draft", "active", "active", "active", "error", "active"]);
    }
}

#[test]
fn the_demo_replaces_no_folder_that_is_not_its_own() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("control")).unwrap();
    let output = duebridge().args(["demo", "--once", "--data"]).arg(folder.path()).output().unwrap();
    assert!(output.status.code() == Some(2) && folder.path().join("control").exists());
}

#[test]
fn the_long_demo_stays_up_with_handlers_in_every_state() {
    let mut demo = duebridge()
        .args(["demo", "--items", "200"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let text = lines.take_while(|line| !line.contains("Ctrl-C")).collect::<Vec<_>>().join("\n");
    terminate(&demo);
    assert_eq!(demo.wait().unwrap().code(), Some(0));
    assert!(
        [" draft", " active", " error", " paused", "is staged", "http://127.0.0.1:"]
            .iter()
            .all(|word| text.contains(word)),
        "{text}"
    );
}
