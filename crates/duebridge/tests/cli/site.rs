//! A sandbox, and a folder with a handler's files that point at it.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use duebridge_config::Status;
use duebridge_control::{Actor, App, ControlPlane, NewToken, Role, Settings};
use duebridge_control_api::Manifest;
use duebridge_sandbox::{Sandbox, Server, Shape, Utility, real_today};
use serde_json::{Value, json};

use crate::duebridge;

pub struct Site {
    pub sandbox: Server,
    pub config: Value,
    /// The URL of the PostgreSQL database that the collector and the control plane use in place of folders.
    pub database: Option<String>,
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub manifests: Vec<Manifest>,
    pub stderr: String,
}

impl Site {
    pub fn new(items: usize) -> Self {
        Self::of(Utility::seeded(&Shape::new(1, real_today(), items)))
    }

    pub fn of(utility: Utility) -> Self {
        let sandbox = Server::start(Sandbox::new(utility)).unwrap();
        let (folder, mut config) = (tempfile::tempdir().unwrap(), sandbox.collector_config());
        sandbox.write_config(folder.path()).unwrap();
        config["retry"] = json!({"attempts": 2, "max_wait_seconds": 0.01});
        Self { sandbox, config, database: None, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, words: &str) -> Command {
        std::fs::write(self.path("config.json"), self.config.to_string()).unwrap();
        let mut command = duebridge();
        command.current_dir(self.folder.path()).args(words.split(' ')).args([
            "--data",
            "data",
            "--secrets",
            "secrets",
        ]);
        command.args(self.database.iter().flat_map(|url| ["--database", url]));
        command.env_remove("DUEBRIDGE_DATABASE").stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start_run(&self) -> Child {
        self.command("run --json --config config.json").spawn().unwrap()
    }

    pub fn run(&self) -> Ended {
        ended(self.start_run())
    }

    /// Describes the handler in a new control plane, and gives that with the pipeline's token.
    pub fn describe(&mut self) -> (ControlPlane, String) {
        let plane = self.control_plane("127.0.0.1:0");
        self.config["secrets"]["control_plane"] = "control-plane".into();
        let mut record = self.config.clone();
        ["name", "project", "system"].into_iter().for_each(|field| record[field] = "test".into());
        plane.app().handlers.create(&Actor::operator(), record).unwrap();
        let token = |role| {
            plane.app().tokens.issue(&Actor::operator(), NewToken::new(role, Some("sandbox"))).unwrap().secret
        };
        std::fs::write(
            self.path("secrets/control-plane"),
            json!({"token": token(Role::Collector)}).to_string(),
        )
        .unwrap();
        self.config["control_plane_url"] = plane.url().into();
        let pipeline = token(Role::Pipeline);
        (plane, pipeline)
    }

    pub fn control_plane(&self, listen: &str) -> ControlPlane {
        let settings = Settings { database: self.database.clone(), ..Settings::new(self.path("control")) };
        ControlPlane::start(App::open(settings).unwrap(), listen).unwrap()
    }

    #[track_caller]
    pub fn assert_in_step(&self) {
        let diff = self.sandbox.lock().diff(&[]);
        diff.assert_empty();
    }
}

pub fn ended(child: Child) -> Ended {
    let output = child.wait_with_output().unwrap();
    let manifests = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    Ended { code: output.status.code(), manifests, stderr: String::from_utf8(output.stderr).unwrap() }
}

pub fn status(plane: &ControlPlane) -> Status {
    plane.app().handlers.get(&Actor::operator(), "sandbox").unwrap().status()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "it did not happen in three minutes");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn terminate(child: &Child) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success()
    );
}
