//! `demo --once`: four days of one data handler.

use duebridge_collector::{Ending, run_table};
use duebridge_sandbox::{Changes, Effect, Fault};

use super::Stage;
use super::customer::Customer;
use crate::exit::{Failure, Outcome};

pub(crate) const DAYS: i64 = 4;
const OUTAGE: i64 = 2;

const SCENES: [&str; DAYS as usize] = [
    "The first run reads everything",
    "A day of business: invoices, partial payments, returned debits",
    "Another day, but the Loader goes down in the middle of the run",
    "The Loader is back, and one run catches up on both days",
];

pub(crate) fn tell(stage: &Stage, items: usize) -> Outcome {
    let mut customer = Customer::describe(stage, "Stadtwerke Musterstadt", "prod", 1, items)?;
    outln!(
        "A simulated SAP FI-CA with {items} line items, a simulated Loader and a control plane are up on this machine."
    );
    outln!("The data handler {} is described: {}", customer.id, customer.status(stage)?);
    customer.look()?;
    outln!("Its agent has read the desired state and reported back: {}", customer.status(stage)?);

    for (day, scene) in (0..).zip(SCENES) {
        let date = stage.wake_on(day)?;
        {
            let mut sandbox = customer.sandbox.lock();
            if day > 0 {
                sandbox.utility.advance(Changes::All);
            }
            sandbox.faults.clear();
            if day == OUTAGE {
                sandbox.faults.add(Fault::loader(Effect::Status(503)).on("open_items"));
            }
        }
        outln!("\n{}. {scene} ({})", day + 1, date.strftime("%A"));
        let report = customer
            .look()?
            .ok_or_else(|| Failure::failed("the agent did not run; please report this as a bug"))?;
        outln!("{}", run_table(&report.manifests).trim_end());
        match report.ending {
            Ending::Failed(error) if day == OUTAGE => outln!("  Error: {error}"),
            Ending::Failed(error) => return Err(Failure::failed(error)),
            _ => {}
        }
        outln!("  The handler's status: {}", customer.status(stage)?);
    }
    outln!("\nWhat is open now");
    customer.compare()
}
