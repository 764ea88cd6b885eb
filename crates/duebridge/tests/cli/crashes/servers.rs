//! Both servers make one promise: what they have acknowledged, they keep.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use duebridge_sandbox::{Effect, Fault};
use serde_json::json;
use tempfile::TempDir;

use super::disk::Disk;
use super::{KILLS, some_time_within};
use crate::{duebridge, hub, serve};

const WRITERS: usize = 3;
const ROWS_PER_LOAD: usize = 5;

trait Server: Sync {
    fn data(&self) -> PathBuf;
    fn command(&self) -> Command;
    fn write(&self, url: &str, number: usize) -> Result<(), ureq::Error>;
    /// The numbers of the writes that have had their whole effect. Fails if one has had a part of it.
    fn kept(&self, url: &str) -> BTreeSet<usize>;
}

struct ControlPlane {
    folder: TempDir,
    /// An employee's and a collector's.
    tokens: [String; 2],
}

impl ControlPlane {
    /// `disk` is given the data folder while it is still empty.
    fn new<T>(disk: impl FnOnce(PathBuf) -> T) -> (Self, T) {
        let mut plane = Self { folder: TempDir::new().unwrap(), tokens: Default::default() };
        let (disk, data) = (disk(plane.data()), plane.data());
        plane.tokens = serve::with_a_handler(&serve::Served::start(&serve::data(&data)), &serve::data(&data));
        (plane, disk)
    }
}

impl Server for ControlPlane {
    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn command(&self) -> Command {
        let mut command = duebridge();
        command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(self.data());
        command
    }

    fn write(&self, url: &str, number: usize) -> Result<(), ureq::Error> {
        let manifest = json!({"data_handler_id": "ms", "run_id": number.to_string(), "object": "debtors",
            "status": "delivered", "stored": number});
        serve::call(&format!("{url}/api/data-handler-runs"), &self.tokens[1], Some(manifest)).map(drop)
    }

    fn kept(&self, url: &str) -> BTreeSet<usize> {
        let (mut kept, mut after) = (BTreeSet::new(), String::new());
        loop {
            let runs = format!("{url}/api/data-handlers/ms/runs?limit=1000{after}");
            let page = serve::call(&runs, &self.tokens[0], None).unwrap();
            for manifest in page["items"].as_array().unwrap() {
                assert_eq!(manifest["run_id"], manifest["stored"].to_string());
                assert!(kept.insert(manifest["stored"].as_u64().unwrap() as usize), "twice: {manifest}");
            }
            let Some(next) = page["next"].as_str() else { return kept };
            after = format!("&cursor={next}");
        }
    }
}

impl Server for hub::Site {
    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn command(&self) -> Command {
        hub::Site::command(self)
    }

    fn write(&self, url: &str, number: usize) -> Result<(), ureq::Error> {
        let rows: String =
            (0..ROWS_PER_LOAD).map(|row| format!("{row}-{number},Amt,12345,Ulm,DE\n")).collect();
        let file = format!("customer,name,postal_code,city,country\n{rows}");
        hub::call(url, hub::ROWS, Some((&number.to_string(), &file))).map(drop)
    }

    fn kept(&self, url: &str) -> BTreeSet<usize> {
        let debtors = self.settled_at(url);
        let kept: BTreeSet<usize> =
            debtors.keys().map(|id| id.split_once('-').unwrap().1.parse().unwrap()).collect();
        assert_eq!(debtors.len(), kept.len() * ROWS_PER_LOAD, "a load was kept in part");
        kept
    }
}

struct Running(Child);

impl Running {
    fn start(mut command: Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// `None` if it ends without listening.
    fn url(&mut self) -> Option<String> {
        let line = BufReader::new(self.0.stdout.take().unwrap()).lines().next()?.unwrap();
        Some(line.strip_prefix("listening on ").unwrap().to_owned())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Default)]
struct Writes {
    next: AtomicUsize,
    acknowledged: Mutex<BTreeSet<usize>>,
}

impl Writes {
    fn one(&self, server: &dyn Server, url: &str) -> Result<(), ureq::Error> {
        let number = self.next.fetch_add(1, Ordering::Relaxed) + 1;
        server.write(url, number)?;
        self.acknowledged.lock().unwrap().insert(number);
        Ok(())
    }

    #[track_caller]
    fn assert_kept(&self, server: &dyn Server, url: &str) {
        let (kept, acknowledged) = (server.kept(url), self.acknowledged.lock().unwrap());
        assert_eq!(acknowledged.difference(&kept).collect::<Vec<_>>(), [&0; 0], "these were lost");
    }
}

fn survives_kills(server: &dyn Server) {
    let (writes, mut start_time) = (Writes::default(), Duration::from_millis(50));
    for round in 0..KILLS {
        let (start, mut running) = (Instant::now(), Running::start(server.command()));
        if round % 5 == 0 {
            // While it opens its state, and recovers from the last kill.
            some_time_within(start_time);
        } else {
            let url = &running.url().expect("the server does not start after a kill");
            start_time = start.elapsed();
            writes.one(server, url).unwrap();
            thread::scope(|scope| {
                for _ in 0..WRITERS {
                    scope.spawn(|| while writes.one(server, url).is_ok() {});
                }
                some_time_within(Duration::from_millis(100));
                assert_eq!(running.0.try_wait().unwrap(), None, "the server ended by itself");
                running.0.kill().unwrap();
            });
        }
    }
    let mut running = Running::start(server.command());
    writes.assert_kept(server, &running.url().unwrap());
}

fn survives_a_full_disk(server: &dyn Server, mut disk: Disk) {
    let (writes, mut refusals) = (Writes::default(), 0);
    for room in [0, 300_000, 450_000, 600_000, 900_000] {
        disk.fill(room);
        let mut running = Running::start(disk.confine(server.command()));
        let mut url = running.url();
        if let Some(url) = &url {
            let refusal = (0..5000).find_map(|_| writes.one(server, url).err());
            assert!(matches!(refusal, Some(ureq::Error::StatusCode(503))), "{refusal:?}");
            refusals += 1;
        }
        if !disk.free() || url.is_none() {
            drop(running);
            running = Running::start(server.command());
            url = running.url();
        }
        writes.one(server, url.as_ref().unwrap()).unwrap();
        writes.assert_kept(server, url.as_ref().unwrap());
    }
    assert!(refusals >= 3, "the server started on only {refusals} of the disks");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_control_plane_loses_nothing_to_200_kills() {
    survives_kills(&ControlPlane::new(drop).0);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_control_plane_refuses_writes_on_a_full_disk_and_goes_on_when_there_is_room() {
    let (plane, disk) = ControlPlane::new(Disk::at);
    survives_a_full_disk(&plane, disk);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_hub_loses_nothing_to_200_kills() {
    let site = hub::Site::new(None);
    site.loader.lock().faults.add(Fault::loader(Effect::Latency(10)));
    survives_kills(&site);
    assert!(site.loader.lock().loader.batches().iter().any(|batch| batch.replayed), "no kill met a batch");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_hub_refuses_loads_on_a_full_disk_and_goes_on_when_there_is_room() {
    let site = hub::Site::new(None);
    survives_a_full_disk(&site, Disk::at(site.data()));
}
