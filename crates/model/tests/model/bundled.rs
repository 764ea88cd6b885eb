use duebridge_model::bundled;

use crate::compile;

#[test]
fn bundled_models_pass_their_examples_also_as_shown() {
    for name in bundled::names() {
        let model = compile(bundled::text(name).unwrap());
        let shown = compile(&model.show());
        assert_eq!(shown.mapping_table(), model.mapping_table());
        assert_eq!(shown.fingerprint(), model.fingerprint());
        for model in [model, shown] {
            let results = model.test(name, bundled::examples(name).unwrap()).unwrap();
            assert!(results.len() >= 10);
            for result in results {
                assert!(result.differences.is_empty(), "{}\n{}", result.name, result.differences.join("\n"));
            }
        }
    }
}

#[test]
fn the_examples_notice_a_change_to_any_rule_of_s4_fica() {
    let changes = [
        "constants.payment_reasons = ['01', '08']",
        "constants.installment_code = 'X'",
        "constants.collective_bill_code = 'X'",
        "constants.plan_category = 'X'",
        "constants.default_address_usage = 'X'",
        "tables.clearing_status.default = 'paid'",
        "tables.clearing_status.entries.05 = false",
        "tables.clearing_status.entries.04 = false",
        "tables.clearing_status.entries.14 = false",
        "items.document.from.item.collect.subitems.snapshot = false",
        "items.plan.complete.installments = 'size(subitems) >= int(CANumberOfInstallments)'",
        "rows.debtors.drop = false",
        "rows.debtors.let.address = 'coalesce(standard.last(), valid.first())'",
        "rows.debtors.let.mail = 'address.to_EmailAddress.first()'",
        "rows.open_items.let.lead = 'group.first()'",
        "rows.open_items.let.last_reason = 'group.last().CAClearingReason'",
        "rows.open_items.require.partner = false",
        "rows.open_items.require.currency = false",
        "rows.open_items.require.amount = false",
        "rows.payments.drop.installment = false",
        "rows.payments.drop.collective_bill = false",
        "rows.payments.drop.other_clearing = false",
        "rows.payments.drop.follow_on = false",
        "rows.open_items.drop.follow_on = false",
        "rows.open_items.refuse = false",
        "rows.installment_plans.refuse = false",
        "items.account_facts.from.item.retract = false",
        "blocking.dunning.only_if = false",
        "blocking.dunning.always.excluded = false",
        "raw.lock.unused = true",
        "raw.item.fields.CAPaymentMethod.unused = true",
    ];
    let reasons = "lock deferred installment_plan promise_to_pay collective_bill direct_debit in_collection \
        under_review not_yet_payable unapplied_credit other_recipient deceased unknown";
    let switched_off = reasons.split(' ').map(|reason| format!("blocking.dunning.when.{reason} = false"));
    let changes = changes.into_iter().map(str::to_owned).chain(switched_off);
    for change in changes {
        let model = compile(&format!("extends = 's4-fica'\n{change}"));
        let results = model.test("examples", bundled::examples("s4-fica").unwrap()).unwrap();
        assert!(results.iter().any(|result| !result.differences.is_empty()), "unnoticed: {change}");
    }
}

#[test]
fn the_mapping_table_names_the_source_fields_behind_a_column() {
    let table = compile("extends = 's4-fica'").mapping_table();
    let street = table.iter().find(|line| line.field == "street").unwrap();
    for field in ["StreetName", "HouseNumber"] {
        assert!(street.source_fields.iter().any(|source| source == field), "{street:?}");
    }
}
