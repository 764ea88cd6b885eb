//! A control plane that only hands out the bundled variant, and keeps the manifests that it gets.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use duebridge_clock::Clock;
use duebridge_collector::{Flags, Host, Next};
use duebridge_config::Status;
use duebridge_control_api::{ControlClient, Manifest, Mapping, RunStatus};
use duebridge_engine::store::WriteBatch;
use duebridge_http_client::{Method, Request, Response, Transport, TransportError};
use duebridge_secrets::TokenSecret;

use crate::world::{ORIGIN, World};

type Manifests = Arc<Mutex<Vec<Manifest>>>;

struct ControlPlane {
    status: Status,
    manifests: Manifests,
    /// The caller dies once its manifest has been taken.
    kills: bool,
}

impl Transport for ControlPlane {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        if request.url.ends_with("data-handler-runs") {
            self.manifests.lock().unwrap().push(serde_json::from_slice(request.body).unwrap());
            if self.kills {
                resume_unwind(Box::new(()));
            }
        }
        let model = duebridge_model::bundled::text("s4-fica").unwrap().to_owned();
        let mapping = Mapping { variant: "s4-fica".into(), version: 1, model, status: self.status };
        let body = if request.method == Method::Get {
            serde_json::to_vec(&mapping).unwrap()
        } else {
            b"{}".to_vec()
        };
        Ok(Response::new(200, Vec::new(), body))
    }
}

/// A host whose control plane has the handler in this status, and the manifests that it gets.
pub fn host_with(world: &World, status: Status) -> (Host, Manifests) {
    let manifests = Manifests::default();
    (host_of(world, ControlPlane { status, manifests: manifests.clone(), kills: false }), manifests)
}

fn host_of(world: &World, plane: ControlPlane) -> Host {
    let (mut host, token) = (world.host(), TokenSecret::bare("token", "4711").unwrap());
    host.control =
        Some(Arc::new(ControlClient::new(ORIGIN, token, Arc::new(plane), world.clock.clone()).unwrap()));
    host.config.control_plane_url = Some(ORIGIN.into());
    host
}

#[test]
fn the_manifests_of_a_long_outage_are_sent_in_steps() {
    let (world, ..) = World::with_invoice();
    let manifest = Manifest { data_handler_id: world.config.id.clone(), ..Manifest::default() };
    let mut writes = WriteBatch::default();
    let unsent = writes.then("unsent");
    (0..250).for_each(|number| unsent.put(&format!("{number:04}"), &serde_json::to_vec(&manifest).unwrap()));
    world.store.write(None, &writes).unwrap();

    let ((host, manifests), request) = (host_with(&world, Status::Active), world.request(Flags::default()));
    let mut sent = Vec::new();
    while duebridge_collector::step(&host, &request, Some(world.clock.now())).unwrap() != Next::Done {
        sent.push(manifests.lock().unwrap().drain(..).count());
    }
    // The third step also announces the run's first object.
    assert_eq!(sent[..3], [100, 100, 51]);
    world.assert_in_step();
}

#[test]
fn a_pause_ends_an_object_whose_step_died_just_after_reporting_it_as_running() {
    let (world, ..) = World::with_invoice();
    let ((paused, manifests), request) = (host_with(&world, Status::Paused), world.request(Flags::default()));
    let dying =
        host_of(&world, ControlPlane { status: Status::Active, manifests: manifests.clone(), kills: true });
    catch_unwind(AssertUnwindSafe(|| duebridge_collector::step(&dying, &request, None))).unwrap_err();

    assert_eq!(duebridge_collector::step(&paused, &request, None).unwrap(), Next::Done);
    let manifests = manifests.lock().unwrap();
    let heard: Vec<_> = manifests.iter().map(|manifest| (&*manifest.object, manifest.status)).collect();
    assert_eq!(heard, [("debtors", RunStatus::Running), ("debtors", RunStatus::Failed)]);
}
