//! After a run that could reach the Loader, no row is dunnable there for more than that run knew to be open.

use duebridge_control_api::Manifest;
use duebridge_engine::Engine;
use duebridge_sandbox::{Batch, Effect};
use rust_decimal::Decimal;
use serde_json::Value;

use super::checks::MODEL;
use super::universe::{Universe, day};

fn dunnable_amount(row: &Value) -> Decimal {
    let open: Decimal = row["open_amount"].as_str().unwrap().parse().unwrap();
    if row["dunning_blocked"] == true { Decimal::ZERO } else { open.max(Decimal::ZERO) }
}

fn is_block(row: &Value) -> bool {
    row["dunning_block_reasons"].to_string().contains("stale")
}

fn is_in_vain(batch: &Batch) -> bool {
    !batch.applied || batch.rejected.len() == batch.rows.len()
}

impl Universe {
    /// What the run knew is rendered afresh from the stored items, so the ledgers have no say in it.
    pub fn check_dunnable(&self, manifests: &[Manifest], first_batch: usize) {
        let config = self.handler().config();
        // With a later object's manifest, the run has got through the open items, whatever its sources did.
        let Some([items, _]) = manifests.windows(2).find(|pair| pair[0].object == "open_items") else {
            return;
        };
        if self.latest_run().as_ref() != Some(&items.run_id) || self.past().doubled {
            return;
        }
        let engine = MODEL.with(|model| Engine::open(self.store.clone(), model, Vec::new())).unwrap();
        let (ledgers, row_type) =
            (engine.pool("sap").ledgers("loader"), engine.model().row("open_items").unwrap());
        let mut rows = self.sandbox().loader.rows("open_items");
        // For such a row the Loader also refuses a key that it has taken before, so the collector cannot know that it has it.
        for (_, effect) in &self.past().poison {
            if let Effect::FailOnRow { id, .. } = effect {
                rows.remove(id);
            }
        }
        rows.retain(|id, row| {
            let in_scope = config.company_codes.is_empty()
                || config.company_codes.iter().any(|code| row["company_code"] == **code);
            let key = id.split('-').next().unwrap();
            let known = ledgers.render(row_type, key, id, day(items.started_at.unwrap())).unwrap();
            let known = known.filter(|_| in_scope).map(|json| serde_json::from_slice(&json).unwrap());
            dunnable_amount(row) > known.as_ref().map_or(Decimal::ZERO, dunnable_amount)
        });
        let reported: u64 = items.overstated.iter().map(|rows| rows.count).sum();
        assert!(rows.len() as u64 <= reported, "dunnable: {} reported {reported} of {rows:?}", items.run_id);

        // Reporting a row is no excuse, unless the Loader has refused its block, or too many others.
        let sandbox = self.sandbox();
        let refused = sandbox.loader.batches()[first_batch..].iter().flat_map(|batch| {
            let is_refused = |id: &&str| !batch.applied || batch.rejected.iter().any(|row| row.id == *id);
            let blocks = batch.rows.iter().filter(|row| is_block(row));
            blocks.map(|row| row["id"].as_str().unwrap()).filter(is_refused).collect::<Vec<_>>()
        });
        let refused: Vec<&str> = refused.collect();
        let is_outage =
            manifests.iter().any(|it| it.error.as_ref().is_some_and(|it| it.contains("Loader takes no")));
        // After 26 requests without a row taken, the blocks get only three more. A route that fails on an empty batch
        // gets none.
        let sent = || sandbox.loader.batches()[first_batch..].iter();
        let in_vain = sent().take_while(|batch| is_in_vain(batch)).count();
        let is_probe = |batch: &Batch| batch.object == "open_items" && batch.rows.is_empty();
        let is_down =
            sent().any(|batch| is_probe(batch) && matches!(batch.status, None | Some(403 | 404 | 500..)));
        let has_given_up = (in_vain >= 26 || is_down)
            && !refused.is_empty()
            && sent().filter(|batch| batch.rows.iter().any(is_block)).all(is_in_vain);
        rows.retain(|id, _| !refused.contains(&&**id));
        assert!(
            rows.is_empty() || is_outage || has_given_up || refused.len() >= 10,
            "dunnable: {} did not block {rows:?}",
            items.run_id
        );
    }
}
