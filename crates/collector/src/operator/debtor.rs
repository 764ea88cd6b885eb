//! The debtor that a command names.

use duebridge_engine::Debtor;
use duebridge_model::Model;

use crate::RunError;

pub(super) fn parse_debtor(text: &str) -> Result<Debtor, RunError> {
    Debtor::parse(text).ok_or_else(|| {
        RunError::Config("--debtor takes a business partner's number, such as 1000042".to_owned())
    })
}

pub(super) fn require_debtors(model: &Model) -> Result<(), RunError> {
    if model.raws.iter().any(|raw| raw.debtor.is_some()) {
        return Ok(());
    }
    Err(RunError::Config(
        "the variant does not say whose rows are whose; set `debtor` on its raw types".to_owned(),
    ))
}
