//! `serve` and `token`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use crate::duebridge;

pub struct Served {
    child: Child,
    url: String,
}

impl Served {
    pub fn start(place: &[&str]) -> Self {
        Self::through(duebridge(), place)
    }

    fn through(mut command: Command, place: &[&str]) -> Self {
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(place);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, url: line.strip_prefix("listening on ").unwrap().into() }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A POST if there is a body.
pub fn call(url: &str, token: &str, body: Option<Value>) -> Result<Value, ureq::Error> {
    let (agent, bearer) =
        (ureq::Agent::config_builder().proxy(None).build().new_agent(), format!("Bearer {token}"));
    let mut response = match body {
        Some(body) => agent.post(url).header("authorization", bearer).send(body.to_string())?,
        None => agent.get(url).header("authorization", bearer).call()?,
    };
    Ok(serde_json::from_str(&response.body_mut().read_to_string()?).unwrap())
}

fn token(place: &[&str], words: &str) -> Output {
    duebridge().arg("token").args(words.split(' ')).args(place).output().unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end_matches('\n').into()
}

pub fn data(folder: &Path) -> [&str; 2] {
    ["--data", folder.to_str().unwrap()]
}

#[test]
fn tokens_are_made_listed_and_revoked_while_the_server_runs() {
    let folder = tempfile::tempdir().unwrap();
    let place = data(folder.path());
    assert_eq!(token(&place, "list").status.code(), Some(2));
    let server = Served::start(&place);
    let secret = printed(token(&place, "create --role viewer --name on-call --expires 90d"));
    let variants = || call(&format!("{}/api/variants", server.url), &secret, None);
    assert_eq!(variants().unwrap()["items"][0]["name"], "s4-fica");

    let table = printed(token(&place, "list"));
    assert!(table.contains("until 2") && table.contains("on-call") && !table.contains(&secret), "{table}");
    let listed: Value = serde_json::from_str(&printed(token(&place, "list --json"))).unwrap();
    printed(token(&place, &format!("revoke {}", listed[0]["id"].as_str().unwrap())));
    assert!(matches!(variants(), Err(ureq::Error::StatusCode(401))));

    for wrong in
        ["collector", "admin", "viewer --handler a", "viewer --expires 2020-01-01", "viewer --expires soon"]
    {
        let output = token(&place, &format!("create --role {wrong}"));
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{wrong}");
    }
}

#[test]
fn a_webhook_without_a_secret_is_refused_before_anything_starts() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = duebridge();
    command.args(["serve", "--listen", "127.0.0.1:0", "--webhook-url", "https://hooks.example.com"]);
    let output = command.args(data(folder.path())).env_remove("DUEBRIDGE_WEBHOOK_SECRET").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("DUEBRIDGE_WEBHOOK_SECRET"));
}

#[cfg(unix)]
#[test]
fn sigterm_ends_the_server_with_success() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Served::start(&data(folder.path()));
    crate::site::terminate(&server.child);
    assert!(server.child.wait().unwrap().success());
}

/// Creates the handler `ms`, and gives an employee's token and its collector's.
pub fn with_a_handler(server: &Served, place: &[&str]) -> [String; 2] {
    let employee = printed(token(place, "create --role employee"));
    let draft = json!({"id": "ms", "name": "n", "project": "p", "system": "s"});
    call(&format!("{}/api/data-handlers", server.url), &employee, Some(draft)).unwrap();
    [employee, printed(token(place, "create --role collector --handler ms"))]
}

/// A limit on the size of files stands in for the disk.
#[cfg(unix)]
#[test]
fn a_full_disk_refuses_writes_and_keeps_exactly_the_acknowledged_ones() {
    let folder = tempfile::tempdir().unwrap();
    let place = &data(folder.path());
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 3000; exec "$0" "$@""#, env!("CARGO_BIN_EXE_duebridge")]);
    limited.env_clear().stderr(Stdio::null());
    let server = Served::through(limited, place);
    let [employee, collector] = &with_a_handler(&server, place);
    let url = &format!("{}/api/data-handler-runs", server.url);
    let write_until_full = |writer: usize| {
        let taken = (0..200).take_while(|index| {
            let manifest = json!({"data_handler_id": "ms", "run_id": format!("{writer}-{index}"), "object": "debtors",
                "status": "failed", "error": "x".repeat(30_000)});
            let answer = call(url, collector, Some(manifest));
            assert!(matches!(answer, Ok(_) | Err(ureq::Error::StatusCode(503))), "{answer:?}");
            answer.is_ok()
        });
        taken.count()
    };
    let taken = thread::scope(|scope| {
        [0, 1, 2, 3].map(|writer| scope.spawn(move || write_until_full(writer))).map(|it| it.join().unwrap())
    });
    assert!(taken.iter().all(|count| *count < 200) && taken.iter().any(|count| *count > 0), "{taken:?}");
    let stored = |server: Served| {
        let page =
            call(&format!("{}/api/data-handlers/ms/runs?limit=1000", server.url), employee, None).unwrap();
        page["items"].as_array().unwrap().len()
    };
    assert_eq!([stored(server), stored(Served::start(place))], [taken.iter().sum::<usize>(); 2]);
}

/// Kills the server in the midst of four writers, again and again.
fn acknowledged_manifests_survive(place: &[&str]) {
    let mut server = Served::start(place);
    let [employee, collector] = &with_a_handler(&server, place);
    let mut random = fastrand::Rng::with_seed(3);

    for round in 0..std::env::var("DUEBRIDGE_TEST_KILLS").map_or(10, |kills| kills.parse().unwrap()) {
        let (url, object) = (&format!("{}/api/data-handler-runs", server.url), &format!("round-{round}"));
        let (acknowledge, acknowledged) = mpsc::channel();
        let mut promised: Vec<String> = thread::scope(|scope| {
            for (writer, acknowledge) in vec![acknowledge; 4].into_iter().enumerate() {
                scope.spawn(move || {
                    for run in (0..200).map(|index| format!("{round}-{writer}-{index}")) {
                        let manifest = json!({"data_handler_id": "ms", "run_id": run, "object": object, "status": "delivered"});
                        let Ok(_) = call(url, collector, Some(manifest)) else { return };
                        acknowledge.send(run).unwrap();
                    }
                });
            }
            let first = acknowledged.iter().take(random.usize(1..40)).collect();
            server.child.kill().unwrap();
            first
        });
        promised.extend(acknowledged);
        server = Served::start(place);
        let runs = format!("{}/api/data-handlers/ms/runs?limit=1000&object={object}", server.url);
        let stored = call(&runs, employee, None).unwrap();
        assert!(!promised.is_empty());
        promised.retain(|run| {
            stored["items"].as_array().unwrap().iter().all(|manifest| manifest["run_id"] != **run)
        });
        assert_eq!(promised, [""; 0], "lost in round {round}");
    }
}

#[test]
fn an_acknowledged_write_survives_kill_9() {
    acknowledged_manifests_survive(&data(tempfile::tempdir().unwrap().path()));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_acknowledged_write_survives_kill_9_on_postgres() {
    acknowledged_manifests_survive(&["--database", &duebridge_testkit::test_database()]);
}
