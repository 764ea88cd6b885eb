//! A second server, with the habits of `xtask/src/interop/asyncssh_servers.py`.

use std::sync::Arc;

use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_testkit::names_in;
use duebridge_testkit::script::assert_says;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::openssh::{FIRST, key_file, setting};
use crate::sftp::{send, target_of};

fn inbox(server: &str, user: &str, write_directly: bool) -> (TempDir, Arc<dyn Target>) {
    let folder = tempfile::tempdir().unwrap();
    let ports: Value = serde_json::from_str(&setting("ASYNCSSH_PORTS")).unwrap();
    let url = format!("sftp://127.0.0.1:{}{}", ports[server], folder.path().display());
    let delivery = json!({"method": "sftp", "url": url, "sftp": {"write_directly": write_directly}});
    let secret = json!({"username": user, "private_key": key_file("user_ed25519"), "host_key": key_file("host_ed25519.pub")});
    (folder, target_of(serde_json::from_value(delivery).unwrap(), &secret, 1).unwrap())
}

fn check(target: &dyn Target) -> Result<(), String> {
    match target.send(&Batch::new("debtors", 0, "k", 0, b"")) {
        Answer::Unavailable { error } => Err(error),
        _ => Ok(()),
    }
}

#[track_caller]
fn assert_delivers(server: &str, user: &str, write_directly: bool) {
    let (folder, target) = inbox(server, user, write_directly);
    assert_eq!((check(&*target), send(&*target, 1, b"rows")), (Ok(()), Ok(())), "{server} {user}");
    let files: Vec<_> = names_in(folder.path()).into_iter().filter(|name| name.ends_with(".csv")).collect();
    assert_eq!(files, [FIRST]);
    assert_eq!(std::fs::read(folder.path().join(FIRST)).unwrap(), b"rows");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn few_algorithms_and_unusual_statuses_are_no_obstacle() {
    ["nist", "gcm", "moduli"].into_iter().for_each(|server| assert_delivers(server, "user", false));
    ["no-language-tag", "no-message", "code-10"]
        .into_iter()
        .for_each(|user| assert_delivers("usual", user, false));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_drop_box_needs_a_setting_only_if_it_denies_renaming() {
    assert_delivers("usual", "denied-stat-remove", false);
    assert_delivers("usual", "denied-rename-stat-remove", true);
    let (_folder, target) = inbox("usual", "denied-rename", false);
    for outcome in [check(&*target), send(&*target, 1, b"rows")] {
        assert_says(outcome.unwrap_err(), &["denies `rename`", "`delivery.sftp.write_directly`"]);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_batch_can_come_twice_where_its_file_cannot_be_seen() {
    let (folder, target) = inbox("usual", "denied-stat", false);
    assert_eq!([send(&*target, 1, b"rows"), send(&*target, 1, b"rows")], [Ok(()), Ok(())]);
    assert_eq!(names_in(folder.path()), [FIRST]);
}
