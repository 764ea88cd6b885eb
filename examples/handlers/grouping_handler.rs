//! A grouping handler: `cargo run --example grouping_handler`.
//!
//! A CRM puts all the customer numbers of one company in one cell. A model cannot split a cell, so this
//! handler turns such a row into one raw item for each number.

mod stage;

use duebridge::{GroupingHandler, RawItem};

struct OneItemPerNumber;

impl GroupingHandler for OneItemPerNumber {
    fn group(&self, item: RawItem) -> Result<Vec<RawItem>, String> {
        let Some(numbers) = item.fields.get("customer").and_then(|cell| cell.as_str()) else {
            return Ok(vec![item]);
        };
        let for_number = |number: &str| {
            let mut part = item.clone();
            part.fields.insert("customer".into(), number.trim().into());
            part
        };
        Ok(numbers.split('/').map(for_number).collect())
    }
}

fn main() -> anyhow::Result<()> {
    let file = "customer,name,postal_code,city,country\n1001 / 1002,Musterbau AG,12345,Musterstadt,DE\n";
    let debtors = stage::publish(file, |hub| hub.grouping_handler("customers", OneItemPerNumber))?;
    assert_eq!(debtors.keys().collect::<Vec<_>>(), ["1001", "1002"]);
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
