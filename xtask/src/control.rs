//! A control plane of the built binary, on loopback and in a folder of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Service, command, free_port, output};

pub struct ControlPlane {
    pub url: String,
    pub employee: String,
    pub service: Service,
    agent: ureq::Agent,
    place: Place,
}

struct Place {
    binary: PathBuf,
    database: Option<String>,
    folder: TempDir,
}

impl Place {
    fn command(&self, words: &[&str]) -> Command {
        let mut command = command(&self.binary);
        // Whoever runs this may have a real server's settings in their shell.
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("DUEBRIDGE_")) {
            command.env_remove(name);
        }
        command.args(words).arg("--data").arg(self.folder.path());
        command.args(self.database.iter().flat_map(|url| ["--database", url]));
        command
    }

    fn token(&self, flags: &[&str]) -> Result<String> {
        Ok(output(self.command(&["token", "create"]).args(flags))?.trim().into())
    }
}

impl ControlPlane {
    pub fn start(binary: PathBuf, database: Option<String>) -> Result<Self> {
        Self::start_with(binary, database, &[])
    }

    /// `variables` are the server's.
    pub fn start_with(binary: PathBuf, database: Option<String>, variables: &[(&str, &str)]) -> Result<Self> {
        let (place, port) = (Place { binary, database, folder: TempDir::new()? }, free_port()?);
        let address = format!("127.0.0.1:{port}");
        let mut serve = place.command(&["serve", "--listen", &address]);
        let service = Service::listening(serve.envs(variables.iter().copied()), port)?;
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.max_idle_connections(32).max_idle_connections_per_host(32).build().new_agent();
        let employee = place.token(&["--role", "employee"])?;
        Ok(Self { url: format!("http://{address}"), employee, service, agent, place })
    }

    pub fn token(&self, role: &str, handler: &str) -> Result<String> {
        self.place.token(&["--role", role, "--handler", handler])
    }

    /// A POST if there is a body. Gives the reply's text, and fails on any status but 2xx.
    pub fn call(&self, token: &str, path: &str, body: Option<&Value>) -> Result<String> {
        let (url, bearer) = (format!("{}{path}", self.url), format!("Bearer {token}"));
        let response = match body {
            Some(body) => self.agent.post(url).header("authorization", bearer).send(body.to_string()),
            None => self.agent.get(url).header("authorization", bearer).call(),
        };
        let mut response = response.with_context(|| format!("{path}\n{}", self.service.log()))?;
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{path}: {text}\n{}", self.service.log());
        Ok(text)
    }

    /// Creates an active handler that nothing ever runs, and gives its pipeline's token.
    pub fn deploy(&self, id: &str) -> Result<String> {
        let record = json!({
            "id": id, "name": format!("Stadtwerke {id}"), "project": id, "system": "prod",
            "sap": {"base_url": "https://sap.example.com"}, "delivery": {"url": "https://loader.example.com"},
            "secrets": {"sap": "sap", "loader": "loader", "control_plane": "control-plane"},
        });
        self.call(&self.employee, "/api/data-handlers", Some(&record))?;
        let pipeline = self.token("pipeline", id)?;
        self.call(&pipeline, &format!("/api/data-handlers/{id}/desired-state"), None)?;
        self.call(&pipeline, &format!("/api/data-handlers/{id}/status"), Some(&json!({"status": "active"})))?;
        Ok(pipeline)
    }
}
