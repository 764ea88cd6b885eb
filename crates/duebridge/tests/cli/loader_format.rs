//! Runs through Prism, which answers with an error if a request or a reply departs from docs/loader.openapi.json.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use duebridge_sandbox::{Changes, Effect, Fault, Sandbox, Shape, Utility, real_today};
use serde_json::json;

use crate::site::{Site, wait_until};

struct Prism(Child);

impl Drop for Prism {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn every_kind_of_request_and_reply_keeps_to_the_published_format() {
    let mut site = Site::of(Utility::realistic(&Shape::new(1, real_today(), 300)));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (document, log) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/loader.openapi.json"), site.path("prism.log"));
    let mut prism = Command::new(std::env::var("DUEBRIDGE_TEST_PRISM").unwrap());
    prism.args(["proxy", document, &site.sandbox.loader_url(), "--errors", "--multiprocess=false"]);
    prism.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
    let _prism = Prism(prism.stdout(std::fs::File::create(&log).unwrap()).spawn().unwrap());
    wait_until(|| TcpStream::connect(address).is_ok());
    site.config["delivery"]["url"] = format!("http://{address}").into();
    site.config["objects"] = json!([&duebridge_config::DEFAULT_OBJECTS[..], &["sync_status"]].concat());
    let violations =
        || std::fs::read_to_string(&log).unwrap().lines().filter(|line| line.contains("Violation")).count();
    let succeeds = |words: &str| {
        let output = site.command(&format!("{words} --config config.json")).output().unwrap();
        assert!(
            output.status.success() && violations() == 0,
            "{output:?}\n{}",
            std::fs::read_to_string(&log).unwrap()
        );
    };

    succeeds("check");
    let items: Vec<_> =
        site.sandbox.lock().utility.open_items().take(2).map(|item| item.to_string()).collect();
    site.sandbox.lock().faults.add(Fault::loader(Effect::RejectRow(items[0].clone())).on("open_items"));
    site.sandbox.lock().faults.add(Fault::loader(Effect::FailOnRow { id: items[1].clone(), status: 422 }));
    succeeds("run");
    site.sandbox.lock().faults.clear();
    site.sandbox.lock().utility.work(60, Changes::All);
    succeeds("run --reconcile");
    site.assert_in_step();
    assert!(site.sandbox.lock().loader.count("sync_status") > 0);
    let debtor = site.sandbox.lock().loader.rows("debtors").into_keys().next().unwrap();
    succeeds(&format!("erase --debtor {debtor}"));

    // The proxy does notice a row that departs from the document.
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let request = agent.post(format!("http://{address}/batches/payments")).header("Idempotency-Key", "\"k\"");
    let request = request
        .header("Authorization", format!("Bearer {}", Sandbox::loader_secret()["token"].as_str().unwrap()));
    let before = site.sandbox.lock().loader.batches().len();
    let reply =
        request.content_type("application/json").send(r#"{"rows": [{"id": "1", "amount": 1.5}]}"#).unwrap();
    assert_eq!((reply.status().as_u16(), site.sandbox.lock().loader.batches().len()), (422, before));
}
