//! The control plane's own metrics. `/metrics` needs no token, so they name no handler or customer.

use std::collections::BTreeMap;
use std::sync::Arc;

use duebridge_config::Status;
use duebridge_http_server::Service;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::{Actor, App, FindingCode};

type ByLabel = Family<[(&'static str, String); 1], Gauge>;

pub(crate) fn add_to(service: Service, app: Arc<App>) -> Service {
    let handlers = ByLabel::default();
    let findings = ByLabel::default();
    let waiting = Gauge::<i64>::default();
    let mut registry = Registry::default();
    registry.register("duebridge_data_handlers", "Data handlers by status", handlers.clone());
    registry.register("duebridge_findings", "Open findings by code", findings.clone());
    registry.register(
        "duebridge_webhooks_waiting",
        "Messages that the receiver has not taken yet",
        waiting.clone(),
    );
    registry.register(
        "duebridge_webhooks_given_up",
        "Messages that this process dropped because the receiver refused them",
        app.announcer.given_up.clone(),
    );
    registry.register(
        "duebridge_manifests",
        "Manifests taken in by this process",
        app.manifests.taken.clone(),
    );
    service.metrics(registry, move || {
        let all = app.handlers.overview(&Actor::operator())?;
        for status in Status::ALL {
            let count = all.iter().filter(|handler| handler.status() == status).count();
            handlers.get_or_create(&[("status", status.to_string())]).set(count as i64);
        }
        let mut counts = BTreeMap::from(FindingCode::ALL.map(|code| (code, 0)));
        for finding in all.iter().flat_map(|handler| &handler.findings) {
            *counts.entry(finding.code).or_default() += 1;
        }
        for (code, count) in counts {
            findings.get_or_create(&[("code", code.name())]).set(count);
        }
        let count =
            app.db.read(|sql| sql.one("SELECT COUNT(*) FROM control_webhooks", &[], |row| row.get(0)))?;
        waiting.set(count.unwrap_or(0));
        Ok(())
    })
}
