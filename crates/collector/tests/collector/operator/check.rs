use duebridge_collector::Host;
use duebridge_sandbox::{Effect, Fault, Paging, Sandbox};
use serde_json::json;

use super::give;
use crate::world::World;

fn with_a_plan() -> World {
    let (world, _, item) = World::with_invoice();
    world.sap(|sap| sap.issue_plan(&[item], 4)).unwrap();
    world
}

#[test]
fn a_sound_setup_passes_and_nothing_is_stored_or_loaded() {
    let mut world = with_a_plan();
    let store = world.watched();
    let (status, out) = world.text(json!({"command": "check"}));
    assert!(status == 0 && out.contains("1 of 1 in a sample arrive complete"), "{out}");
    assert_eq!(out.matches("rows arrive").count(), 4, "{out}");
    let (records, blobs, _) = world.everything(&store);
    assert!(records.is_empty() && blobs.is_empty() && world.sandbox().loader.count("debtors") == 0);
    world.run();
    world.assert_in_step();
}

#[test]
fn each_fault_fails_the_check_with_its_cause() {
    type Spoil = fn(&mut Sandbox);
    let cases: [(Spoil, &[&str]); 8] = [
        (
            |s| s.sap.options.drop_fields.extend(["CANetDueDate".into()]),
            &["BPItem/CANetDueDate", "$metadata"],
        ),
        (|s| s.sap.options.drop_fields.extend(["CityName".into()]), &["to_BusinessPartnerAddress/CityName"]),
        (
            |s| s.sap.options.retype_fields.extend([("CAPostingDate".into(), "Edm.String".into())]),
            &["CAPostingDate", "Edm.String"],
        ),
        (|s| s.sap.options.paging = Paging::NoKeyset, &["cannot be sorted", "\"skip\""]),
        (|s| s.sap.options.installment_template = true, &["template", "I_CADocumentBPItemLogical"]),
        (|s| s.faults.add(Fault::sap(Effect::LogonPage)), &["authentication", "1 failed"]),
        (|s| s.faults.add(Fault::loader(Effect::Status(401))), &["FAILED  Loader", "401"]),
        (|s| s.loader.options.envelope.rows = "records".into(), &["FAILED  Loader", "delivery.api"]),
    ];
    for (spoil, words) in cases {
        let world = with_a_plan();
        spoil(&mut world.sandbox());
        let (status, out) = world.text(json!({"command": "check"}));
        assert!(status == 1 && words.iter().all(|word| out.contains(word)), "{words:?}: {out}");
        assert!(!out.contains("next time"), "`check` keeps no batch: {out}");
    }
}

#[test]
fn the_loader_s_own_words_stay_on_this_machine() {
    let world = with_a_plan();
    world.sandbox().loader.options.envelope.rows = "records".into();
    assert!(world.text(json!({"command": "check"})).1.contains("The Loader said"));
    let checked = json!({"ok": false, "checks": [{"name": "Loader", "ok": false, "detail": "no\nThe Loader said: Erika"}]});
    let response = duebridge_collector::operator::Response::Check(serde_json::from_value(checked).unwrap());
    assert_eq!(duebridge_collector::operator::account_of_command(Ok(response)).result.checks[0].detail, "no");
}

#[test]
fn a_missing_secret_does_not_hide_the_other_checks() {
    let world = with_a_plan();
    let (status, out) =
        give(&Host { loader: None, ..world.host() }, json!({"command": "check"}), false).unwrap();
    let words = ["FAILED  the Loader's secret", "ok      SAP BPItem", "1 failed"];
    assert!(status == 1 && words.iter().all(|word| out.contains(word)), "{out}");
}

#[test]
fn a_new_address_is_not_called_until_it_is_confirmed() {
    let mut world = with_a_plan();
    world.run();
    world.config.delivery.url.push_str("/elsewhere");
    let (status, out) = world.text(json!({"command": "check"}));
    assert!(status == 1 && out.contains("--moved keep") && !out.contains("SAP BPItem"), "{out}");
}
