//! Two hubs on one store, with a store and a target that fail as a seed decides.

mod ports;
mod story;
mod universe;

use duebridge_testkit::{Played, failure_of, play_seeds};

const KINDS: &str = "death store_error_before store_error_after target_error_before target_error_after \
    other_hub_overtook other_hub_composed background_work_ran_early load_repeated item_deleted \
    target_taken_out target_put_back target_moved rest_checked";

#[test]
fn whatever_fails_a_hubs_target_ends_with_what_was_acknowledged() {
    play_seeds(KINDS, |seed| {
        let universe = universe::Universe::new(seed);
        let failure = failure_of(|| story::play(&universe));
        let state = universe.state();
        Played { failure, journal: state.journal.clone(), occurred: state.occurred.clone() }
    });
}
