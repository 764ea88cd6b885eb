//! The real collector and engine against the sandbox, over ports that fail as a seed decides.
//!
//! `DUEBRIDGE_SEEDS` names one seed (`17`) or a range (`0..10000`). A single seed prints all that happens.

mod checks;
mod control;
mod dunnable;
mod handler;
mod ports;
mod process;
mod script;
mod story;
mod universe;

use std::sync::Arc;

use duebridge_testkit::{Played, failure_of, play_seeds};
use script::Port;
use universe::Universe;

const EVERY_CALL_SEED: u64 = 37;

/// What a run of the default seeds or more must have met. Each is counted where it takes effect.
const KINDS: &str = "one_host four_hosts background_work_ran_early atomic_store non_atomic_store company_codes start_date \
    death_before death_after death_in_mid_write store_error_before store_error_after store_error_in_mid_write \
    archive_error step_retried busy lease_lost lease_lost_in_mid_write lease_lost_while_sending \
    clock_back clock_ahead midnight sap_changed_between_pages sap_fault loader_fault_before loader_fault_after \
    concurrent_batches job queued multi_status foreign_ids reject_all object_refused \
    reject_row fail_on_row miscount batch_replayed batch_given_up control_plane_down paused mapping_changed \
    scope_changed full_read_resumed unmappable hidden_company_code row_held row_deleted watermark_checked \
    filter_ignored order_ignored state_restored second_folder stale_row_blocked locks_and_debits source_left_behind \
    step_overdue step_overdue_in_mid_write late_attempt page_asked_early range_of_documents";

/// Plays a seed's story, and gives what went wrong.
fn play(seed: u64, story: impl FnOnce(&Arc<Universe>)) -> (Arc<Universe>, Option<String>) {
    let universe = Universe::new(seed);
    let failure = failure_of(|| story(&universe));
    (universe, failure)
}

#[test]
fn whatever_fails_the_loader_ends_equal_to_sap() {
    play_seeds(KINDS, |seed| {
        let (universe, failure) = play(seed, story::stormy_days);
        let journal = std::mem::take(&mut universe.journal().lines);
        Played { failure, journal, occurred: universe.occurred() }
    });
}

/// A death anywhere else leaves the same behind as one right after the last call with an effect.
#[test]
fn a_run_may_die_after_each_call_that_has_an_effect() {
    for port in [Port::Checkpoint, Port::Write, Port::Archive, Port::Loader] {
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
