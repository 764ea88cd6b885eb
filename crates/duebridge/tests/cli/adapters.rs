//! Whole runs that deliver to a real SFTP server, or keep their state in a real database.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use duebridge_sandbox::{Effect, Fault, Sandbox, Server, Shape, Utility, real_today};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::duebridge;

fn start(folder: &Path, change: impl FnOnce(&mut Value)) -> Server {
    let server = Server::start(Sandbox::new(Utility::seeded(&Shape::new(1, real_today(), 300)))).unwrap();
    server.write_config(folder).unwrap();
    let mut config = server.collector_config();
    config["retry"] = json!({"attempts": 1});
    change(&mut config);
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    server
}

fn run(folder: &Path, flags: &[&str], expected: i32) {
    let mut run = duebridge();
    run.current_dir(folder).args(["run", "--config", "config.json", "--secrets", "secrets"]).args(flags);
    let output = run.output().unwrap();
    assert_eq!(output.status.code(), Some(expected), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn files_put_on_openssh_hold_parents_first_and_saps_open_total() {
    let setting = |name| std::env::var(format!("DUEBRIDGE_TEST_SFTP_{name}")).unwrap();
    let (folder, inbox) = (tempfile::tempdir().unwrap(), tempfile::tempdir_in(setting("HOME")).unwrap());
    fs::set_permissions(&inbox, PermissionsExt::from_mode(0o777)).unwrap();
    let url = format!("sftp://127.0.0.1:{}{}", setting("PORT"), inbox.path().display());
    let server = start(folder.path(), |config| {
        config["delivery"] = json!({"method": "sftp", "url": url, "batch_size": 100});
    });
    let trust = |key: &str| {
        let host_key = fs::read_to_string(Path::new(&setting("HOME")).join(key)).unwrap();
        let secret =
            json!({"username": "dropbox-user", "password": setting("PASSWORD"), "host_key": host_key});
        fs::write(folder.path().join("secrets/loader"), secret.to_string()).unwrap();
    };
    let files = || fs::read_dir(&inbox).unwrap().map(|file| file.unwrap().path()).collect::<BTreeSet<_>>();

    trust("stranger.pub");
    run(folder.path(), &["--data", "data"], 1);
    assert!(files().is_empty());
    trust("host_ed25519.pub");
    run(folder.path(), &["--data", "data"], 0);
    let delivered = files();
    run(folder.path(), &["--data", "data"], 0);
    assert_eq!(files(), delivered);

    let (mut debtors, mut open) = (BTreeSet::new(), Decimal::ZERO);
    for file in delivered {
        for row in csv::Reader::from_path(&file).unwrap().deserialize() {
            let row: std::collections::BTreeMap<String, String> = row.unwrap();
            match row.get("debtor_id") {
                Some(debtor) => assert!(debtors.contains(debtor), "{}", file.display()),
                None => assert!(debtors.insert(row["id"].clone())),
            }
            open += row.get("open_amount").map_or(Decimal::ZERO, |amount| amount.parse().unwrap());
        }
    }
    let in_sap: Decimal = server.lock().utility.open_totals(&[]).iter().map(|total| total.amount).sum();
    assert!(open == in_sap && !open.is_zero(), "{open} and {in_sap}");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn another_machine_on_the_same_postgres_sends_the_unanswered_batch_under_its_key() {
    let (folder, database) = (tempfile::tempdir().unwrap(), duebridge_testkit::test_database());
    let server = start(folder.path(), |_| {});
    server.lock().faults.add(Fault::loader(Effect::NoAnswerAfter).on("open_items"));
    run(folder.path(), &["--data", "one", "--database", &database], 1);

    server.lock().faults.clear();
    let before = server.lock().loader.batches().len();
    run(folder.path(), &["--data", "other", "--database", &database], 0);
    let sandbox = server.lock();
    assert!(sandbox.loader.batches()[before].replayed);
    sandbox.diff(&[]).assert_empty();
}
