//! How many rows are worked on at a time changes nothing but the speed.

use std::sync::{Arc, Mutex};

use duebridge_collector::{Ending, Flags, Host};
use duebridge_control_api::Manifest;
use duebridge_engine::store::Record;
use duebridge_engine::target::{Answer, Batch, Target};
use duebridge_sandbox::Changes;

use crate::world::World;

struct Tap(Arc<dyn Target>, Arc<Mutex<Vec<String>>>);

impl Target for Tap {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        self.1.lock().unwrap().push(String::from_utf8(batch.body.to_vec()).unwrap());
        self.0.send(batch)
    }
}

/// The batches, manifests and state of a first run, a delta and a deep reconciliation.
fn outcome(slice: usize, document_key: &str) -> (Vec<String>, Vec<Manifest>, Vec<Record>) {
    let (mut world, sent, mut manifests) = (World::seeded(11, 400), Arc::default(), Vec::new());
    (world.config.sap.page_size, world.config.delivery.batch_size) = (90, 50);
    world.config.variant = "keyed.toml".to_owned();
    world.variant =
        Some(format!("format = 1\nextends = 's4-fica'\nitems.document.from.item.key = [\"{document_key}\"]"));
    for reconcile in [false, false, true] {
        let mut host = Host { slice, ..world.host() };
        host.loader = Some(Arc::new(Tap(host.loader.unwrap(), Arc::clone(&sent))));
        let report = duebridge_collector::run(&host, &world.request(Flags { reconcile, ..Flags::default() }));
        assert_eq!(report.ending, Ending::Delivered);
        manifests.extend(
            report.manifests.into_iter().map(|manifest| Manifest { run_id: String::new(), ..manifest }),
        );
        world.advance(Changes::All);
    }
    let spaces = ["items/sap/document", "items/sap/plan", "ledger/sap/loader/open_items"];
    let state =
        spaces.iter().flat_map(|space| world.store.scan(space, "", None, usize::MAX).unwrap()).collect();
    (std::mem::take(&mut sent.lock().unwrap()), manifests, state)
}

#[test]
fn every_size_of_slice_gives_the_same_batches_counts_and_state_whatever_the_order_of_the_keys() {
    for document_key in [
        "unpad(CADocumentNumber)",
        // Rises for ten documents, then starts again among the keys that are stored or on their way.
        "substring(CADocumentNumber, 11, 1) + CADocumentNumber",
        // Rises through most pages, and runs into what the page before has sent.
        "substring(CADocumentNumber, 10, 2) + CADocumentNumber",
    ] {
        let whole = outcome(usize::MAX, document_key);
        assert!(whole.0.len() > 10 && whole.2.len() > 400, "{} {}", whole.0.len(), whole.2.len());
        for slice in [1, 2, 7, 45, 89] {
            assert!(outcome(slice, document_key) == whole, "{slice} rows at a time, by {document_key}");
        }
    }
}
