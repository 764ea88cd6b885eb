//! `hub`, set up as in `examples/hub`.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use duebridge_sandbox::{Effect, Fault, Rows, Sandbox, Server, Utility, real_today};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::duebridge;

pub const ROWS: &str = "data-feeds/erp/items/customer_row";

pub fn example(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/hub").join(file)
}

pub struct Site {
    pub loader: Server,
    pub folder: TempDir,
    database: Option<String>,
}

pub struct Hub {
    pub child: Child,
    pub url: String,
}

impl Site {
    pub fn new(database: Option<String>) -> Self {
        let loader = Server::start(Sandbox::new(Utility::empty(real_today()))).unwrap();
        let (folder, config) =
            (TempDir::new().unwrap(), std::fs::read_to_string(example("hub.toml")).unwrap());
        std::fs::write(
            folder.path().join("hub.toml"),
            config.replace("http://127.0.0.1:8470", loader.origin()),
        )
        .unwrap();
        Self { loader, folder, database }
    }

    pub fn command(&self) -> Command {
        let mut command = duebridge();
        command.args([
            "hub",
            "--config",
            "hub.toml",
            "--listen",
            "127.0.0.1:0",
            "--data",
            "data",
            "--secrets",
        ]);
        command.arg(example("secrets")).args(self.database.iter().flat_map(|url| ["--database", url]));
        command.current_dir(self.folder.path());
        command
    }

    pub fn start(&self) -> Hub {
        self.start_with(&mut self.command())
    }

    pub fn start_with(&self, command: &mut Command) -> Hub {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Hub { child, url: line.strip_prefix("listening on ").unwrap().into() }
    }

    /// The Loader's debtors once the hub has nothing left to do.
    pub fn settled(&self, hub: &Hub) -> Rows {
        self.settled_at(&hub.url)
    }

    pub fn settled_at(&self, url: &str) -> Rows {
        let start = Instant::now();
        loop {
            let pool = call(url, "pools/customers", None).unwrap();
            if pool["pending"] == 0 && pool["targets"]["loader"]["pending"] == false {
                let sandbox = self.loader.lock();
                assert!(sandbox.loader.violations().is_empty(), "{:?}", sandbox.loader.violations());
                return sandbox.loader.rows("debtors");
            }
            assert!(start.elapsed() < Duration::from_secs(180), "{pool}");
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A POST if there is a body, with its idempotency key.
pub fn call(url: &str, route: &str, body: Option<(&str, &str)>) -> Result<Value, ureq::Error> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let (url, bearer) = (format!("{url}/api/{route}"), "Bearer example-token-not-for-real-use");
    let mut response = match body {
        Some((key, body)) => {
            agent.post(url).header("authorization", bearer).header("idempotency-key", key).send(body)?
        }
        None => agent.get(url).header("authorization", bearer).call()?,
    };
    Ok(serde_json::from_str(&response.body_mut().read_to_string()?).unwrap())
}

#[test]
fn the_example_holds_a_customer_until_its_third_part_has_come() {
    let site = Site::new(None);
    let hub = site.start();
    let load = |route, file| {
        call(&hub.url, route, Some(("", &std::fs::read_to_string(example(file)).unwrap()))).unwrap()
    };
    load("data-feeds/erp/idocs", "debmas.xml");
    load(ROWS, "limits.csv");
    assert!(site.settled(&hub).is_empty());
    let held = call(&hub.url, "pools/customers/items/customer?status=held", None).unwrap();
    assert_eq!(held["items"][0]["waits_for"], json!(["postal_code", "city", "country"]));

    load("data-feeds/erp/idocs", "adrmas.xml");
    let debtor = &site.settled(&hub)["1001"];
    assert_eq!([&debtor["street"], &debtor["credit_limit"]], ["Mühlenweg 3", "2500.00"]);
}

#[test]
fn bad_settings_end_with_2() {
    let site = Site::new(None);
    std::fs::write(site.folder.path().join("hub.toml"), "modle = 'customer-master'").unwrap();
    let output = site.command().output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("`model`"));
}

#[cfg(unix)]
#[test]
fn sigterm_ends_the_hub_with_success_while_its_target_is_down() {
    let site = Site::new(None);
    site.loader.lock().faults.add(Fault::loader(Effect::RetryAfter(50)));
    let mut hub = site.start();
    call(&hub.url, ROWS, Some(("", &file(0, 0)))).unwrap();
    while site.loader.lock().loader.batches().is_empty() {
        thread::sleep(Duration::from_millis(20));
    }
    crate::site::terminate(&hub.child);
    assert!(hub.child.wait().unwrap().success());
    site.loader.lock().faults.clear();
    assert!(site.settled(&site.start()).contains_key("0-0-0"));
}

#[cfg(unix)]
#[test]
fn sigterm_right_after_the_announcement_ends_the_hub_with_success() {
    let site = Site::new(None);
    let mut hub = site.start();
    crate::site::terminate(&hub.child);
    assert!(hub.child.wait().unwrap().success());
}

const WRITERS: usize = 4;
const OWN_ROWS: usize = 10;

/// Customers that only this load has; one that each of its writer's loads overwrites, in the order of
/// arrival; and one of a few that all writers change, in the order of their own times.
fn file(writer: usize, index: usize) -> String {
    let row = |id: String, time: &str| format!("{id},from {writer}-{index},12345,Musterstadt,DE,{time}\n");
    let own: String = (0..OWN_ROWS).map(|number| row(format!("{writer}-{index}-{number}"), "")).collect();
    let time = format!("2026-01-01T00:00:{:02}.{index:04}{writer}Z", (index * 7 + writer * 13) % 60);
    let (overwritten, shared) =
        (row(format!("last-of-{writer}"), ""), row(format!("shared-{}", index % 5), &time));
    format!("customer,name,postal_code,city,country,changed_at\n{own}{overwritten}{shared}")
}

#[test]
fn an_acknowledged_load_survives_kill_9_and_any_other_is_whole_or_absent() {
    let (site, mut random) = (Site::new(None), fastrand::Rng::with_seed(5));
    let mut promised = Vec::new();
    for round in 0..std::env::var("DUEBRIDGE_TEST_KILLS").map_or(10, |kills| kills.parse().unwrap()) {
        let (mut hub, (acknowledge, acknowledged)) = (site.start(), mpsc::channel());
        let url = &hub.url.clone();
        thread::scope(|scope| {
            for (writer, acknowledge) in vec![acknowledge; WRITERS].into_iter().enumerate() {
                let load =
                    move |index| call(url, ROWS, Some(("", &file(writer, index)))).map(|_| (writer, index));
                let loads = (round * 100..round * 100 + 100).map_while(move |index| load(index).ok());
                scope.spawn(move || loads.for_each(|load| acknowledge.send(load).unwrap()));
            }
            promised.extend(acknowledged.iter().take(random.usize(1..40)));
            hub.child.kill().unwrap();
        });
        promised.extend(acknowledged);
    }
    let debtors = site.settled(&site.start());
    let whole = |load: &str| (0..OWN_ROWS).all(|number| debtors.contains_key(&format!("{load}-{number}")));
    assert!(
        promised.len() >= 10 && promised.iter().all(|(writer, index)| whole(&format!("{writer}-{index}")))
    );
    let loads =
        debtors.keys().filter(|id| id.starts_with(char::is_numeric)).filter_map(|id| id.rsplit_once('-'));
    assert!(loads.into_iter().all(|(load, _)| whole(load)));
}

/// Each writer takes the hubs in turn, and goes to the next with the same key when one does not answer.
fn feed(urls: &[&str], mut meanwhile: impl FnMut(usize)) {
    let (acknowledge, acknowledged) = mpsc::channel();
    thread::scope(|scope| {
        for (writer, acknowledge) in vec![acknowledge; WRITERS].into_iter().enumerate() {
            scope.spawn(move || {
                for index in 0..40 {
                    let (key, body) = (format!("{writer}-{index}"), file(writer, index));
                    let mut turns = urls.iter().cycle().skip(writer + index).take(2 * urls.len());
                    assert!(turns.any(|url| call(url, ROWS, Some((&key, &body))).is_ok()));
                    acknowledge.send(()).unwrap();
                }
            });
        }
        acknowledged.iter().enumerate().for_each(|(count, ())| meanwhile(count));
    });
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn two_hubs_on_postgres_of_which_one_is_killed_end_with_the_rows_of_one_hub() {
    let alone = Site::new(None);
    let hub = alone.start();
    feed(&[&hub.url], |_| {});
    let expected = alone.settled(&hub);
    assert_eq!(expected.len(), WRITERS * (40 * OWN_ROWS + 1) + 5);

    for kill_after in [20, 70, 130] {
        let site = Site::new(Some(duebridge_testkit::test_database()));
        // So that a batch is likely to be on its way at the kill.
        site.loader.lock().faults.add(Fault::loader(Effect::Latency(30)));
        let (mut doomed, survivor) = (site.start(), site.start());
        let urls = [doomed.url.clone(), survivor.url.clone()];
        feed(&[&urls[0], &urls[1]], |count| {
            if count == kill_after {
                doomed.child.kill().unwrap();
            }
        });
        assert!(site.settled(&survivor) == expected, "killed after {kill_after} loads");
        let loads = call(&survivor.url, "pools/customers/loads?limit=1000", None).unwrap();
        assert_eq!(loads["items"].as_array().unwrap().len(), WRITERS * 40);
    }
}
