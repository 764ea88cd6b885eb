//! The data handler that a seed sets up.

use duebridge_config::DesiredState;
use duebridge_model::bundled;
use duebridge_sandbox::{Changes, Sandbox};
use fastrand::Rng;
use jiff::ToSpan;

use super::universe::Universe;
use crate::world::{ORIGIN, START};

#[derive(Clone)]
pub struct Handler {
    /// As it begins and ends.
    whole: DesiredState,
    /// A company code and an object are taken out for now.
    pub narrowed: bool,
    pub four_hosts: bool,
    pub variant_version: u32,
}

impl Handler {
    pub fn draw(rng: &mut Rng, sandbox: &Sandbox, changes: Changes) -> Self {
        let mut config = DesiredState::from_json(sandbox.collector_config(ORIGIN)).unwrap();
        config.variant = "variant.toml".to_owned();
        config.sap.page_size = rng.choice([2, 3, 5, 8, 13, 5000]).unwrap();
        config.delivery.batch_size = rng.choice([1, 2, 3, 5, 8, 5000]).unwrap();
        config.delivery.max_concurrent_batches = rng.choice([1, 1, 3]).unwrap();
        config.sap.max_concurrent_requests = rng.choice([1, 2, 4, 4]).unwrap();
        config.sap.overlap_days = rng.choice([0, 0, 1, 3]).unwrap();
        config.retry.attempts = rng.u32(1..=2);
        config.reconcile_every_days = (changes == Changes::All || rng.u8(..4) == 0).into();
        config.deep_reconcile_every_days = rng.choice([1, 2, 7]).unwrap();
        config.retention_days = rng.choice([1, 90]).unwrap();
        let codes: &[&str] = rng.choice([&[][..], &[], &["1000"], &["1000", "3000"]]).unwrap();
        config.company_codes = codes.iter().map(|code| code.to_string()).collect();
        config.sap.start_date = (rng.u8(..4) == 0).then(|| START - rng.i64(1..60).days());
        if rng.bool() {
            config.control_plane_url = Some(ORIGIN.to_owned());
        }
        Self { whole: config, narrowed: false, four_hosts: rng.u8(..3) == 0, variant_version: 1 }
    }

    pub fn introduce(&self, universe: &Universe) {
        universe.log(format!("{:?} changes, {}", universe.changes, serde_json::json!(self.whole)));
        universe.met(if self.four_hosts { "four_hosts" } else { "one_host" });
        if !self.whole.company_codes.is_empty() {
            universe.met("company_codes");
        }
        if self.whole.delivery.max_concurrent_batches > 1 {
            universe.met("concurrent_batches");
        }
        if self.whole.sap.start_date.is_some() {
            universe.met("start_date");
        }
    }

    pub fn config(&self) -> DesiredState {
        let mut config = self.whole.clone();
        if self.narrowed {
            config.company_codes = vec!["1000".to_owned()];
            config.objects.retain(|object| object != "installment_plans");
        }
        config
    }

    /// Every other version declares some fields in another order: the same rows, in other slots and bytes.
    pub fn variant(&self) -> String {
        let mut lines: Vec<&str> = bundled::text("s4-fica").unwrap().lines().collect();
        for field in ["CAPostingDate = ", "CityName = ", "posting_date = ", "care_of = "] {
            let at = lines.iter().position(|line| line.starts_with(field)).unwrap();
            if self.variant_version.is_multiple_of(2) {
                lines.swap(at, at + 1);
            }
        }
        lines.join("\n")
    }
}
