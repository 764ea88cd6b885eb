use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use duebridge_sandbox::{Changes, Effect, Fault, real_today};

use super::disk::{Disk, assert_names_the_disk};
use super::{KILLS, some_time_within};
use crate::site::{Site, ended};

/// Without reconciliation, which would mend what a crash had lost.
fn site() -> Site {
    let mut site = Site::new(300);
    site.config["sap"]["page_size"] = 25.into();
    site.config["sap"]["overlap_days"] = 0.into();
    site.config["delivery"]["batch_size"] = 10.into();
    site.config["reconcile_every_days"] = 0.into();
    site
}

fn do_business(site: &Site, events: usize) {
    let mut sandbox = site.sandbox.lock();
    sandbox.utility.set_today(real_today());
    sandbox.utility.work(events, Changes::Visible);
}

#[track_caller]
fn assert_a_run_catches_up(site: &Site) {
    let run = site.run();
    assert!(run.code == Some(0) && run.manifests.iter().all(|manifest| manifest.adds_up()), "{run:?}");
    // A run that finishes an earlier one's first read speaks for the time when that began.
    if run.manifests[0].watermark_to != run.manifests[0].started_at {
        return assert_a_run_catches_up(site);
    }
    site.assert_in_step();
    let sandbox = site.sandbox.lock();
    assert_eq!(sandbox.loader.violations(), []);
    assert_eq!(sandbox.invented_amounts().first(), None);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_collector_loses_nothing_to_200_kills() {
    let (mut kills, mut repeats, mut run_time) = (0, 0, Duration::from_millis(200));
    // Several sites, so that first reads are killed as well as deltas.
    while kills < KILLS {
        let site = site();
        site.sandbox.lock().faults.add(Fault::loader(Effect::Latency(10)));
        for round in 1..=50 {
            do_business(&site, 3);
            let mut run = site.start_run();
            some_time_within(run_time);
            run.kill().unwrap();
            let output = run.wait_with_output().unwrap();
            assert!(output.status.success() || output.status.signal() == Some(libc::SIGKILL), "{output:?}");
            kills += usize::from(!output.status.success());
            if round % 25 == 0 {
                assert_a_run_catches_up(&site);
                do_business(&site, 10);
                let start = Instant::now();
                assert_a_run_catches_up(&site);
                run_time = start.elapsed();
            }
            if kills == KILLS {
                break;
            }
        }
        assert_a_run_catches_up(&site);
        repeats += site.sandbox.lock().loader.batches().iter().filter(|batch| batch.replayed).count();
    }
    assert!(repeats > 0, "no kill met a batch on its way");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_collector_fails_on_a_full_disk_and_catches_up_when_there_is_room() {
    let site = site();
    let (mut disk, mut failures) = (Disk::at(site.path("data")), 0);
    for round in 0..16 {
        do_business(&site, 10);
        disk.fill(round % 8 * 100_000);
        let mut run = disk.confine(site.command("run --json --config config.json"));
        let run = ended(run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        if run.code != Some(0) {
            assert_eq!(run.code, Some(1), "{run:?}");
            assert_names_the_disk(&run.stderr);
            failures += 1;
        }
        disk.free();
        if round % 4 == 3 {
            assert_a_run_catches_up(&site);
        }
    }
    assert!(failures >= 4, "only {failures} runs met the full disk");
}
