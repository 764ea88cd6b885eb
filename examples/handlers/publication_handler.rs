//! A publication handler: `cargo run --example publication_handler`.
//!
//! It gives each debtor an ISO 11649 creditor reference, whose check digits a model cannot compute, and keeps
//! the company's own accounts from the Loader.

mod stage;

use duebridge::{PublicationHandler, Verdict};
use serde_json::{Map, Value};

struct CreditorReference;

impl PublicationHandler for CreditorReference {
    fn publish(&self, _object: &str, id: &str, fields: &mut Map<String, Value>) -> Result<Verdict, String> {
        if id.starts_with("IC") {
            return Ok(Verdict::Drop);
        }
        let remainder = format!("{id}RF00").chars().try_fold(0, |sum, character| {
            let value = character.to_digit(36)?;
            Some((sum * if value < 10 { 10 } else { 100 } + value) % 97)
        });
        let remainder = remainder.ok_or("a creditor reference takes only letters and digits")?;
        fields.insert("creditor_reference".into(), format!("RF{:02}{id}", 98 - remainder).into());
        Ok(Verdict::Send)
    }
}

fn main() -> anyhow::Result<()> {
    let file = "customer,name,postal_code,city,country\n\
                539007547034,Musterbau AG,12345,Musterstadt,DE\n\
                IC1000,Own company,12345,Musterstadt,DE\n";
    let debtors = stage::publish(file, |hub| hub.publication_handler("loader", CreditorReference))?;
    assert_eq!(debtors.len(), 1);
    assert_eq!(debtors["539007547034"]["creditor_reference"], "RF18539007547034");
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
