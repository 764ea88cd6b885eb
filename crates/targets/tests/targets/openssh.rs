use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use duebridge_engine::target::{Answer, Batch, Target};
use serde_json::{Value, json};

use crate::proxy::{Cut, Proxy};
use crate::sftp::{send, target};
use duebridge_testkit::names_in;

pub const FIRST: &str = "00000000000000000001-debtors-k3y.csv";

pub fn setting(name: &str) -> String {
    std::env::var(format!("DUEBRIDGE_TEST_SFTP_{name}")).expect("run by `cargo xtask interop sftp`")
}

pub fn key_file(name: &str) -> String {
    fs::read_to_string(format!("{}/{name}", setting("HOME"))).unwrap()
}

fn keygen(flag: &str, name: &str) -> String {
    let output = Command::new("ssh-keygen").args([flag, "-f", name]).current_dir(setting("HOME")).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

/// An empty folder on the server, reached through a proxy.
struct Inbox {
    folder: PathBuf,
    proxy: Proxy,
}

impl Inbox {
    fn new(cuts: Vec<Cut>) -> Self {
        let folder = tempfile::Builder::new().prefix("in box ä").tempdir_in(setting("HOME")).unwrap().keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        Self { folder, proxy: Proxy::to(setting("PORT").parse().unwrap(), cuts) }
    }

    /// `changes` replaces fields of a secret that works.
    fn target_at(&self, path: &str, changes: Value, attempts: u32) -> Arc<dyn Target> {
        let mut secret = json!({
            "username": "dropbox-user",
            "private_key": key_file("user_ed25519"),
            "host_key": key_file("host_ed25519.pub"),
        });
        secret.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        target(&format!("sftp://127.0.0.1:{}{path}", self.proxy.port), &secret, attempts).unwrap()
    }

    fn target(&self, changes: Value, attempts: u32) -> Arc<dyn Target> {
        self.target_at(self.folder.to_str().unwrap(), changes, attempts)
    }

    fn assert_holds_only(&self, body: &[u8]) {
        assert_eq!(names_in(&self.folder), [FIRST]);
        assert!(fs::read(self.folder.join(FIRST)).unwrap() == body);
    }
}

fn assert_delivers(changes: Value) {
    let inbox = Inbox::new(vec![]);
    send(&*inbox.target(changes.clone(), 1), 1, b"rows").unwrap_or_else(|error| panic!("{error}\n{changes}"));
    inbox.assert_holds_only(b"rows");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn every_kind_of_key_and_a_password_sign_in() {
    for name in ["user_ed25519", "user_ecdsa", "user_rsa", "user_putty"] {
        assert_delivers(json!({"private_key": key_file(name)}));
    }
    for line_end in ["\r\n", "\\n", "\n    "] {
        assert_delivers(json!({"private_key": key_file("user_ed25519").replace('\n', line_end)}));
    }
    assert_delivers(json!({"private_key": key_file("user_locked"), "passphrase": setting("PASSPHRASE")}));
    assert_delivers(json!({"private_key": null, "password": setting("PASSWORD")}));
    assert_delivers(json!({"private_key": key_file("stranger"), "password": setting("PASSWORD")}));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_locked_key_asks_for_its_passphrase() {
    for (passphrase, remedy) in [(None, "Add its `passphrase`"), (Some("wrong"), "does not unlock")] {
        let secret = json!({"username": "u", "private_key": key_file("user_locked"), "passphrase": passphrase, "host_key": key_file("host_rsa.pub")});
        let message = target("sftp://127.0.0.1/in", &secret, 1).err().unwrap().to_string();
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn any_of_the_servers_keys_can_be_pinned_in_any_usual_form() {
    for host_key in [
        key_file("host_rsa.pub"),
        format!("# a comment\n[127.0.0.1]:22 {}", key_file("host_ecdsa.pub")),
        key_file("stranger.pub") + &key_file("host_ecdsa.pub"),
        keygen("-l", "host_ed25519.pub"),
        keygen("-l", "host_rsa.pub").split(' ').nth(1).unwrap().to_owned(),
        keygen("-e", "host_rsa.pub"),
    ] {
        assert_delivers(json!({"host_key": host_key}));
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_wrong_host_key_is_refused_at_once_and_the_real_one_is_named() {
    let real = keygen("-l", "host_ed25519.pub");
    for host_key in [key_file("stranger.pub"), keygen("-l", "stranger.pub")] {
        let inbox = Inbox::new(vec![]);
        let message = send(&*inbox.target(json!({"host_key": host_key}), 5), 1, b"rows").unwrap_err();
        assert!(
            message.contains("host key that does not match") && !message.contains("attempts"),
            "{message}"
        );
        assert!(message.contains(real.split(' ').nth(1).unwrap()), "{message}");
        assert!(names_in(&inbox.folder).is_empty());
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn wrong_credentials_are_tried_once() {
    for changes in
        [json!({"private_key": null, "password": "hunter2"}), json!({"private_key": key_file("stranger")})]
    {
        let inbox = Inbox::new(vec![]);
        let message = send(&*inbox.target(changes, 5), 1, b"rows").unwrap_err();
        assert!(message.contains("refused the authentication") && !message.contains("hunter2"), "{message}");
        assert_eq!(inbox.proxy.connections(), 1);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn batches_share_a_connection_and_sort_in_delivery_order() {
    let inbox = Inbox::new(vec![]);
    let below_home = format!("/~/{}/", inbox.folder.file_name().unwrap().display());
    let target = inbox.target_at(&below_home, json!({}), 1);
    let sequences = [9, 10, u64::MAX];
    sequences.iter().for_each(|&sequence| send(&*target, sequence, sequence.to_string().as_bytes()).unwrap());
    let bodies =
        names_in(&inbox.folder).into_iter().map(|name| fs::read_to_string(inbox.folder.join(name)).unwrap());
    assert!(bodies.eq(sequences.map(|sequence| sequence.to_string())));
    assert_eq!(inbox.proxy.connections(), 1);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_cut_in_mid_file_leaves_no_csv_and_the_retry_one_whole_file() {
    let mut body = vec![0; 3_000_000];
    fastrand::Rng::with_seed(1).fill(&mut body);
    let inbox = Inbox::new(vec![Cut::Upload(2_000_000), Cut::Upload(1_000_000)]);
    send(&*inbox.target(json!({}), 1), 1, &body).unwrap_err();
    let part = FIRST.replace(".csv", ".part");
    assert_eq!(names_in(&inbox.folder), [part.as_str()]);
    assert!((1..3_000_000).contains(&inbox.folder.join(part).metadata().unwrap().len()));

    send(&*inbox.target(json!({}), 2), 1, &body).unwrap();
    inbox.assert_holds_only(&body);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_cut_at_any_step_is_mended_by_the_next_attempt() {
    let (mut cut_after, mut was_cut) = (0, true);
    while was_cut {
        // No answer is shorter than this.
        cut_after += if cut_after < 1400 { 350 } else { 28 };
        let inbox = Inbox::new(vec![Cut::Download(cut_after)]);
        send(&*inbox.target(json!({}), 2), 1, b"rows")
            .unwrap_or_else(|error| panic!("after {cut_after}: {error}"));
        inbox.assert_holds_only(b"rows");
        was_cut = inbox.proxy.connections() > 1;
    }
    assert!(cut_after > 2000);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_batch_sent_again_leaves_its_file_alone_unless_that_is_damaged() {
    let inbox = Inbox::new(vec![]);
    let identity =
        || inbox.folder.join(FIRST).metadata().map(|file| (file.ino(), file.modified().unwrap())).unwrap();
    send(&*inbox.target(json!({}), 1), 1, b"rows").unwrap();
    let before = identity();
    send(&*inbox.target(json!({}), 1), 1, b"rows").unwrap();
    assert_eq!(identity(), before);

    fs::write(inbox.folder.join(FIRST), b"ro").unwrap();
    send(&*inbox.target(json!({}), 1), 1, b"rows").unwrap();
    inbox.assert_holds_only(b"rows");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_empty_batch_tests_the_folder_and_leaves_nothing() {
    let inbox = Inbox::new(vec![]);
    let empty = Batch::new("debtors", 0, "k", 0, b"id,deleted\r\n");
    let check = |below: &str| {
        inbox.target_at(&format!("{}{below}", inbox.folder.display()), json!({}), 3).send(&empty)
    };
    let fails_with = |answer, words| matches!(answer, Answer::Unavailable { error } if error.contains(words));
    assert_eq!(check(""), Answer::Accepted { accepted: 0, rejected: vec![] });
    assert!(fails_with(check("/absent"), "no such folder"));
    fs::set_permissions(&inbox.folder, Permissions::from_mode(0o555)).unwrap();
    assert!(fails_with(check(""), "denies access"));
    assert!(names_in(&inbox.folder).is_empty());
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_file_that_the_server_cannot_store_is_not_renamed() {
    let inbox = Inbox::new(vec![]);
    let part = FIRST.replace(".csv", ".part");
    std::os::unix::fs::symlink("/dev/full", inbox.folder.join(&part)).unwrap();
    let message = send(&*inbox.target(json!({}), 2), 1, b"rows").unwrap_err();
    assert!(message.contains("disk or quota is full"), "{message}");
    assert_eq!(names_in(&inbox.folder), [part]);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_server_that_only_prompts_gets_the_password_once() {
    let inbox =
        Inbox { proxy: Proxy::to(setting("PROMPTING_PORT").parse().unwrap(), vec![]), ..Inbox::new(vec![]) };
    let with = |password: &str| {
        send(&*inbox.target(json!({"private_key": null, "password": password}), 5), 1, b"rows")
    };
    assert!(with("hunter2").unwrap_err().contains("refused the authentication"));
    with(&setting("PASSWORD")).unwrap();
    inbox.assert_holds_only(b"rows");
    assert_eq!(inbox.proxy.connections(), 2);
}
