//! The real collector and engine against the sandbox, over ports that fail as a seed decides.
//!
//! `DUEBRIDGE_SEEDS` names one seed (`17`) or a range (`0..10000`). A single seed prints all that happens.

mod checks;
mod control;
mod handler;
mod ports;
mod process;
mod script;
mod story;
mod universe;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use script::Port;
use universe::Universe;

const DEFAULT_SEEDS: Range<u64> = 0..200;
const EVERY_CALL_SEED: u64 = 37;

/// What a run of the default seeds or more must have met. Each is counted where it takes effect.
const KINDS: &str = "one_host four_hosts atomic_store non_atomic_store company_codes start_date \
    death_before death_after death_in_mid_write store_error_before store_error_after store_error_in_mid_write \
    archive_error step_retried busy lease_lost lease_lost_in_mid_write lease_lost_while_sending \
    clock_back clock_ahead midnight sap_changed_between_pages sap_fault loader_fault_before loader_fault_after \
    reject_row fail_on_row miscount batch_replayed batch_given_up control_plane_down paused mapping_changed \
    scope_changed full_read_resumed unmappable hidden_company_code row_held row_deleted watermark_checked";

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DUEBRIDGE_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("DUEBRIDGE_SEEDS is like `17` or `0..10000`");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Plays a seed's story, and gives what went wrong.
fn play(seed: u64, story: impl FnOnce(&Arc<Universe>)) -> (Arc<Universe>, Option<String>) {
    let universe = Universe::new(seed);
    let failure = catch_unwind(AssertUnwindSafe(|| story(&universe))).err();
    (universe, failure.map(|panic| panic.downcast::<String>().map_or("a panic".to_owned(), |text| *text)))
}

#[test]
fn whatever_fails_the_loader_ends_equal_to_sap() {
    let seeds = seeds();
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::new()));
    let occurred = Mutex::new(BTreeMap::<String, u64>::new());
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            let (universe, failure) = play(seed, story::stormy_days);
            if seeds.end - seeds.start == 1 {
                eprintln!("{}", universe.journal().lines.join("\n"));
            }
            failures.lock().unwrap().extend(failure.map(|failure| (seed, failure)));
            for (kind, count) in universe.occurred() {
                *occurred.lock().unwrap().entry(kind).or_default() += count;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });

    let (failures, occurred) = (failures.into_inner().unwrap(), occurred.into_inner().unwrap());
    eprintln!("seeds {seeds:?} met {occurred:?}");
    let headline =
        |(seed, failure): (&u64, &String)| format!("seed {seed}: {}", failure.lines().next().unwrap());
    assert!(
        failures.is_empty(),
        "{} seeds failed:\n{}\nTo see one alone: DUEBRIDGE_SEEDS={} cargo test -p duebridge-collector whatever_fails",
        failures.len(),
        failures.iter().map(headline).collect::<Vec<_>>().join("\n"),
        failures.keys().next().unwrap(),
    );
    if seeds.end - seeds.start >= DEFAULT_SEEDS.end {
        let missing: Vec<&str> =
            KINDS.split_whitespace().filter(|kind| !occurred.contains_key(*kind)).collect();
        assert!(missing.is_empty(), "no seed met {missing:?}");
    }
}

/// A death anywhere else leaves the same behind as one right after the last call with an effect.
#[test]
fn a_run_may_die_after_each_call_that_has_an_effect() {
    for port in [Port::Mark, Port::Write, Port::Archive, Port::Loader] {
        for call in 0.. {
            let (universe, failure) =
                play(EVERY_CALL_SEED, |universe| story::sudden_death(universe, port, call));
            assert_eq!(failure, None, "{}", universe.journal().lines.join("\n"));
            if !universe.occurred().contains_key("death_after") {
                assert!(call > 2, "{port:?} was hardly called");
                break;
            }
        }
    }
}

#[test]
fn a_seed_plays_out_the_same_every_time() {
    for seed in 0..3 {
        let [first, second] = [(); 2].map(|()| play(seed, story::stormy_days).0);
        assert_eq!(first.journal().lines, second.journal().lines);
        assert_eq!(first.sandbox().loader.batches(), second.sandbox().loader.batches());
    }
}
