//! A control plane that hands out the mapping and keeps the manifests.

use std::collections::BTreeMap;

use duebridge_config::Status;
use duebridge_control_api::{CheckIn, LastCheckIn, Manifest, Mapping, RunStatus};
use duebridge_http_client::{Method, Request, Response};

use super::handler::Handler;

#[derive(Default)]
pub struct ControlPlane {
    pub down: bool,
    pub paused: bool,
    pub last: Option<LastCheckIn>,
    /// By run and object.
    pub manifests: BTreeMap<(String, String), Manifest>,
}

impl ControlPlane {
    pub fn answer(&mut self, request: &Request<'_>, handler: &Handler) -> Response {
        let mut body = Vec::new();
        if request.method == Method::Get {
            let status = if self.paused { Status::Paused } else { Status::Active };
            let (variant, version) = ("variant".to_owned(), handler.variant_version);
            body =
                serde_json::to_vec(&Mapping { variant, version, model: handler.variant(), status }).unwrap();
        } else if request.url.ends_with("check-in") {
            let check_in: CheckIn = serde_json::from_slice(request.body).unwrap();
            body = serde_json::to_vec(&check_in.follow(&mut self.last)).unwrap();
        } else {
            let manifest: Manifest = serde_json::from_slice(request.body).unwrap();
            manifest.validate().unwrap();
            let key = (manifest.run_id.clone(), manifest.object.clone());
            // As in the real one, `running` never replaces a finished manifest, and all else does.
            let is_finished = |manifest: &Manifest| manifest.status != RunStatus::Running;
            if is_finished(&manifest) || !self.manifests.get(&key).is_some_and(is_finished) {
                self.manifests.insert(key, manifest);
            }
        }
        Response::new(200, Vec::new(), body)
    }
}
