//! All five objects, with the business partner service's real metadata and SAP's sample partners.

use duebridge_config::DEFAULT_OBJECTS;
use serde_json::json;

use super::Collector;

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_sample_partners_with_an_account_become_debtors_and_a_second_run_sends_nothing() {
    for page_size in [2, 5000] {
        let collector = Collector::new("1000", &DEFAULT_OBJECTS, page_size);
        assert_eq!(collector.run(&[]), json!([3, 3, 5, 3, 1]));
        let debtors = json!({
            "1003764": ["John Doe", "Dietmar-Hopp-Allee 16", "Walldorf", "DE", "billing@example.com", false],
            "1003765": ["Jane Roe", "Hillview Avenue 3410", "Palo Alto", "US", null, false],
            "1003766": ["John Smith", "Zeppelinstraße 2", "Hallbergmoos", "DE", null, false],
        });
        assert_eq!(
            collector.columns("debtors", &["name", "street", "city", "country", "email", "blocked"]),
            debtors
        );
        let accounts =
            json!({"21-1003764": ["1003764"], "22-1003765": ["1003765"], "23-1003766": ["1003766"]});
        assert_eq!(collector.columns("contract_accounts", &["debtor_id"]), accounts);
        let installments = json!([
            {"due_date": "2024-03-01", "amount": "45.00", "open_amount": "45.00"},
            {"due_date": "2024-04-01", "amount": "45.00", "open_amount": "45.00"},
        ]);
        let plans = collector.columns("installment_plans", &["debtor_id", "status", "installments"]);
        assert_eq!(plans, json!({"501": ["1003766", "active", installments]}));
        for flags in [&[][..], &["--since", "2018-01-01"], &["--reconcile"]] {
            assert_eq!(collector.run(flags), json!([0, 0, 0, 0, 0]), "{flags:?}");
        }
    }
}
