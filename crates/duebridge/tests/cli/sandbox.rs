use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use duebridge_config::DesiredState;
use serde_json::Value;

use crate::duebridge;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_sandbox_writes_a_configuration_that_reaches_it_and_can_write_it_again() {
    let folder = tempfile::tempdir().unwrap();
    let settings = folder.path().join("settings.toml");
    std::fs::write(&settings, "[sap]\nclient = \"100\"\n").unwrap();
    for _ in 0..2 {
        let mut command = duebridge();
        command.args(["sandbox", "--listen", "127.0.0.1:0", "--items", "42", "--flat", "--json"]);
        command.arg("--settings").arg(&settings).arg("--write-config").arg(folder.path());
        let mut sandbox = Running(command.stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(sandbox.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let announced: Value = serde_json::from_str(&line).unwrap();

        let read = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
        let [config, secret] =
            ["config.json", "secrets/sap"].map(|name| serde_json::from_slice::<Value>(&read(name)).unwrap());
        DesiredState::parse(&read("config.json")).unwrap();
        assert_eq!((&config["sap"]["base_url"], &secret), (&announced["sap"], &announced["secrets"]["sap"]));

        let (base, client) = (announced["sap"].as_str().unwrap(), config["sap"]["client"].as_str().unwrap());
        let url = format!("{base}/sap/opu/odata/sap/Z_BPITEM_SRV/BPItem/$count?sap-client={client}");
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut reply = agent.get(url).header("APIKey", secret["api_key"].as_str().unwrap()).call().unwrap();
        assert_eq!(reply.body_mut().read_to_string().unwrap(), "42");
    }
}

#[test]
fn the_sandbox_refuses_a_misspelt_setting_and_somebody_elses_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, config) = (folder.path().join("settings.json"), folder.path().join("config.json"));
    std::fs::write(&settings, r#"{"sap": {"page_capp": 1}}"#).unwrap();
    std::fs::write(&config, r#"{"id": "prod"}"#).unwrap();
    for (flag, path, cause) in
        [("--settings", &*settings, "page_capp"), ("--write-config", folder.path(), "another folder")]
    {
        let output =
            duebridge().args(["sandbox", "--listen", "127.0.0.1:0", flag]).arg(path).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && error.contains(cause), "{error}");
    }
    assert_eq!(std::fs::read_to_string(config).unwrap(), r#"{"id": "prod"}"#);
}
