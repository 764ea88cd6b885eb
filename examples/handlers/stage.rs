//! What the examples need to run by themselves: a simulated Loader, and a hub that is sent one file.

use duebridge::{Hub, HubBuilder};
use duebridge_sandbox::{Rows, Sandbox, Server, Utility, real_today};

/// Prints and gives the debtors that reach the Loader.
pub fn publish(file: &str, add_handler: impl FnOnce(HubBuilder) -> HubBuilder) -> anyhow::Result<Rows> {
    let loader = Server::start(Sandbox::new(Utility::empty(real_today())))?;
    let folder = tempfile::tempdir()?;
    let config = include_str!("../hub/hub.toml").replace("http://127.0.0.1:8470", loader.origin());
    std::fs::write(folder.path().join("hub.toml"), config)?;

    let hub = Hub::builder(folder.path().join("hub.toml"), folder.path().join("data"))
        .secrets(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hub/secrets"));
    let hub = add_handler(hub).start("127.0.0.1:0")?;

    // A service would call `hub.run_until_signal()` here.
    let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for (route, body) in [
        ("data-feeds/erp/items/customer_row", file),
        ("pools/customers/compositions", ""),
        ("pools/customers/publications", ""),
    ] {
        let request = client.post(format!("{}/api/{route}", hub.url()));
        request.header("Authorization", "Bearer example-token-not-for-real-use").send(body)?;
    }
    let debtors = loader.lock().loader.rows("debtors");
    debtors.values().for_each(|row| println!("{row}"));
    Ok(debtors)
}
