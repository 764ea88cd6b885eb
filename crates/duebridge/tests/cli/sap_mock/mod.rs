//! `duebridge run` from SAP's mock server to the sandbox's Loader. The rows are in `xtask/src/interop/sap_mock`.

mod line_items;
mod own_data;
mod real_partners;

use duebridge_sandbox::{Sandbox, Server, Utility, real_today};
use serde_json::{Value, json};
use tempfile::TempDir;

fn sap_url() -> String {
    std::env::var("DUEBRIDGE_TEST_SAP_URL").expect("DUEBRIDGE_TEST_SAP_URL is not set")
}

struct Collector {
    loader: Server,
    folder: TempDir,
}

impl Collector {
    fn new(company_code: &str, objects: &[&str], page_size: usize) -> Self {
        let mut sandbox = Sandbox::new(Utility::empty(real_today()));
        sandbox.loader.options.objects = objects.iter().map(|&object| object.into()).collect();
        let (loader, folder) = (Server::start(sandbox).unwrap(), tempfile::tempdir().unwrap());
        loader.write_config(folder.path()).unwrap();
        let mut config = loader.collector_config();
        config["sap"] = json!({"base_url": sap_url(), "client": "100", "page_size": page_size});
        config["company_codes"] = json!([company_code]);
        config["objects"] = json!(objects);
        config["retry"] = json!({"attempts": 2});
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        Self { loader, folder }
    }

    /// Runs a command that must succeed, and gives its JSON.
    fn call(&self, arguments: &[&str]) -> Value {
        let flags = ["--config", "config.json", "--data", "data", "--secrets", "secrets", "--json"];
        let output =
            crate::duebridge().current_dir(&self.folder).args(arguments).args(flags).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{stdout}{stderr}");
        assert!(self.loader.lock().loader.violations().is_empty());
        serde_json::from_str(&stdout).unwrap()
    }

    /// How many rows of each object a run stored.
    fn run(&self, flags: &[&str]) -> Value {
        let manifests = self.call(&[&["run"], flags].concat());
        manifests.as_array().unwrap().iter().map(|manifest| manifest["stored"].clone()).collect()
    }

    /// These fields of all the Loader's rows, by id.
    fn columns(&self, object: &str, fields: &[&str]) -> Value {
        let rows = self.loader.lock().loader.rows(object);
        rows.iter()
            .map(|(id, row)| (id, fields.iter().map(|field| row[field].clone()).collect::<Value>()))
            .collect()
    }
}
