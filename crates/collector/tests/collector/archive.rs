//! The raw archive.

use std::io::Write;
use std::sync::Arc;

use duebridge_collector::Host;
use duebridge_engine::store::Archive;
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_sandbox::Changes;
use duebridge_secrets::SapSecret;
use duebridge_source_odata::Client;
use flate2::{Compression, GzBuilder};

use crate::world::{ORIGIN, World};

type Pack = fn(body: &mut Vec<u8>, api_key: &str) -> Vec<u8>;

/// A gateway that sends gzip.
struct Packing(Arc<dyn Transport>, Pack, String);

impl Transport for Packing {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let mut reply = self.0.call(request)?;
        reply.gzip = Some(self.1(&mut reply.body, &self.2));
        Ok(reply)
    }
}

fn gzip(header: GzBuilder, level: u32, body: &[u8]) -> Vec<u8> {
    let mut encoder = header.write(Vec::new(), Compression::new(level));
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

/// The name and bytes of the page of items, after a run that works from the archive alone.
fn archived(pack: Pack) -> (String, Vec<u8>, String) {
    let world = World::seeded(7, 50);
    let secret = world.sandbox().sap_secret(ORIGIN);
    let api_key = secret["api_key"].as_str().unwrap().to_owned();
    let (config, wire) = (&world.config, Arc::new(Packing(world.wire(), pack, api_key.clone())));
    let secret = SapSecret::parse("sap", &secret.to_string()).unwrap();
    let sap = Client::new(&config.sap, &config.retry, secret, wire, world.clock.clone()).unwrap();
    world.run_in_steps_on(&Host { sap: Some(Arc::new(sap)), ..world.host() });
    world.assert_in_step();
    let name = items_page(&world.raw.list("raw/", None, 100).unwrap());
    (name.clone(), world.raw.get(&name).unwrap().unwrap(), api_key)
}

fn items_page(names: &[String]) -> String {
    names.iter().find(|name| name.contains("-item-")).unwrap().clone()
}

#[test]
fn a_page_that_came_in_gzip_is_kept_as_it_came() {
    let (name, bytes, _) = archived(|body, _| gzip(GzBuilder::new().comment("from SAP"), 6, body));
    assert!(name.ends_with(".v1.json.gz"), "{name}");
    assert_eq!(flate2::read::GzDecoder::new(&bytes[..]).header().unwrap().comment().unwrap(), b"from SAP");
}

#[test]
fn gzip_that_holds_a_secret_or_hardly_packs_is_not_kept() {
    let packs: [Pack; 3] = [
        |body, api_key| gzip(GzBuilder::new().comment(api_key), 6, body),
        |body, api_key| {
            if body.starts_with(b"{") {
                body.splice(1..1, format!(r#""echo":"{api_key}","#).into_bytes());
            }
            gzip(GzBuilder::new(), 6, body)
        },
        |body, _| gzip(GzBuilder::new(), 0, body),
    ];
    for pack in packs {
        let (name, bytes, api_key) = archived(pack);
        assert!(name.ends_with(".v1.json.zst"), "{name}");
        let page = String::from_utf8(zstd::decode_all(&bytes[..]).unwrap()).unwrap();
        assert!(page.contains("CADocumentNumber") && !page.contains(&api_key));
    }
}

#[test]
fn raw_pages_are_archived_as_they_came_and_expire_with_the_retention() {
    let mut world = World::seeded(7, 50);
    (world.config.retention_days, world.config.reconcile_every_days) = (5, 0);
    world.run();
    let first = world.raw.list("raw/", None, 100).unwrap();
    let items = &items_page(&first);
    let page = zstd::decode_all(&world.raw.get(items).unwrap().unwrap()[..]).unwrap();
    assert!(
        serde_json::from_slice::<serde_json::Value>(&page).unwrap()["value"][0]["CADocumentNumber"]
            .is_string()
    );

    for (days, kept) in [(5, true), (1, false)] {
        world.pass_days(days - 1);
        world.advance(Changes::Visible);
        world.run();
        assert!(first.iter().all(|name| world.raw.get(name).unwrap().is_some() == kept));
    }
}
