//! `run` on its own.

use duebridge_config::DEFAULT_OBJECTS;
use duebridge_control_api::RunStatus;
use duebridge_sandbox::{Effect, Fault, Sandbox};

use crate::site::{Site, ended, terminate, wait_until};

#[test]
fn a_healthy_run_delivers_five_objects_and_says_nothing_else() {
    let site = Site::new(200);
    let run = site.run();
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    assert_eq!(
        run.manifests.iter().map(|manifest| manifest.object.as_str()).collect::<Vec<_>>(),
        DEFAULT_OBJECTS
    );
    assert!(run.manifests.iter().all(|manifest| manifest.adds_up() && manifest.stored > 0));
    site.assert_in_step();
    assert!(site.run().manifests.iter().all(|manifest| manifest.stored == 0));
}

#[test]
fn a_bad_setting_secret_or_variant_exits_2_and_is_named() {
    type Spoil = fn(&mut Site);
    let cases: [(Spoil, &[&str]); 5] = [
        (|site| site.config["sap"]["page_sise"] = 10.into(), &["page_sise", "page_size"]),
        (|site| site.config["objects"] = serde_json::json!(["debtor"]), &["`debtor`", "`debtors`"]),
        (|site| std::fs::remove_file(site.path("secrets/loader")).unwrap(), &["secret `loader`"]),
        (|site| site.config["variant"] = "missing.toml".into(), &["missing.toml", "s4-fica"]),
        (
            |site| {
                std::fs::write(
                    site.path("ours.toml"),
                    "extends = 's4-fica'\nrows.debtors.fields.city = 'address.City'",
                )
                .unwrap();
                site.config["variant"] = "ours.toml".into();
            },
            &["ours.toml:2", "^^^^", "CityName"],
        ),
    ];
    for (spoil, words) in cases {
        let mut site = Site::new(10);
        spoil(&mut site);
        let run = site.run();
        assert!(run.code == Some(2) && words.iter().all(|word| run.stderr.contains(word)), "{run:?}");
        assert!(site.sandbox.lock().sap.requests().is_empty());
    }
}

#[test]
fn a_logon_page_fails_the_run_and_names_authentication() {
    let site = Site::new(10);
    site.sandbox.lock().faults.add(Fault::sap(Effect::LogonPage).on("BPItem"));
    let run = site.run();
    let last = run.manifests.iter().find(|manifest| manifest.error.is_some()).unwrap();
    assert_eq!((run.code, last.object.as_str(), last.status), (Some(1), "open_items", RunStatus::Failed));
    assert!(
        run.stderr.contains("authentication") && run.stderr.contains(last.error.as_ref().unwrap()),
        "{run:?}"
    );
}

#[test]
fn no_secret_shows_anywhere_although_both_servers_echo_it() {
    let site = Site::new(10);
    for fault in [
        Fault::sap(Effect::EchoCredentials(403)),
        Fault::loader(Effect::EchoCredentials(401)),
        Fault::loader(Effect::EchoCredentials(400)),
    ] {
        site.sandbox.lock().faults.add(fault);
        let output =
            site.command("run --json --config config.json").env("DUEBRIDGE_LOG", "debug").output().unwrap();
        site.sandbox.lock().faults.clear();
        let state = ["data/state.sqlite", "data/state.sqlite-wal"]
            .map(|file| std::fs::read(site.path(file)).unwrap_or_default());
        let all =
            String::from_utf8_lossy(&[output.stdout, output.stderr, state.concat()].concat()).into_owned();
        assert!(all.contains("failed") || all.contains("rejected"));
        assert!(Sandbox::secret_values().iter().all(|secret| !all.contains(&secret.to_string())));
    }
}

#[test]
fn a_second_run_exits_3_and_a_killed_or_stopped_one_holds_nothing() {
    let mut site = Site::new(200);
    site.config["sap"]["page_size"] = 10.into();
    site.sandbox.lock().faults.add(Fault::sap(Effect::Latency(1000)));
    let start = || {
        let (before, child) = (site.sandbox.lock().sap.requests().len(), site.start_run());
        wait_until(|| site.sandbox.lock().sap.requests().len() > before);
        child
    };
    let mut first = start();
    let second = site.run();
    assert_eq!((second.code, second.manifests.len()), (Some(3), 0));
    first.kill().and_then(|()| first.wait()).unwrap();

    let third = start();
    terminate(&third);
    let third = ended(third);
    assert!(third.code == Some(1) && third.stderr.contains("told to stop"), "{third:?}");

    site.sandbox.lock().faults.clear();
    assert_eq!(site.run().code, Some(0));
    site.assert_in_step();
}
