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

/// In these seeds, another hub brings a deleted order back between the publication of the orders and that of the lines.
#[test]
fn an_order_that_comes_back_during_a_publication_ends_with_its_own_lines() {
    for seed in [5762, 10814] {
        assert_eq!(failure_of(|| story::play(&universe::Universe::new(seed))), None);
    }
}
