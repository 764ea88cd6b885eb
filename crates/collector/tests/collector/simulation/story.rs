//! What a seed lives through: some days on which runs go wrong, and then calm.

use std::sync::Arc;
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_collector::{Ending, Flags};
use duebridge_engine::PipelineState;
use duebridge_engine::store::Archive;
use duebridge_sandbox::{Changes, Effect, ItemId, OBJECTS};
use jiff::{SignedDuration, ToSpan};

use super::process::{LEASE, run};
use super::script::{Failure, Moment, Port, Script};
use super::universe::{Universe, ZONE, day};
use crate::world::{Backup, START};

const HIDDEN_CODE: &str = "1000";

pub fn stormy_days(universe: &Arc<Universe>) {
    let mut spoiled = Vec::new();
    if universe.one_in(2) {
        run(universe, Script::default(), Flags::default());
    }
    for _ in 0..universe.rng().u8(2..=5) {
        pass_time(universe);
        universe.do_business(universe.rng().usize(..12));
        upset(universe, &mut spoiled);
        if universe.changes == Changes::Visible && universe.one_in(6) {
            double_the_state(universe);
        }
        let flags = Flags { reconcile: universe.one_in(10), ..Flags::default() };
        let script = if universe.one_in(6) { Script::default() } else { Script::draw(&mut universe.rng()) };
        run(universe, script, flags);
        universe.sandbox().sap.options.quirks.ignores_orderby = false;
    }
    universe.change_sap(|sap| {
        sap.show_company_code(HIDDEN_CODE);
        // It may have vanished since.
        spoiled.into_iter().for_each(|item| drop(sap.set_unmappable(item, false)));
    });
    calm(universe);
}

/// A first run, a busy day, and a run that dies at this call.
pub fn sudden_death(universe: &Arc<Universe>, port: Port, call: u32) {
    run(universe, Script::default(), Flags::default());
    universe.time.advance(Duration::from_hours(24));
    universe.do_business(12);
    run(universe, Script([((port, call), (Failure::Death, Moment::After))].into()), Flags::default());
    calm(universe);
}

fn pass_time(universe: &Universe) {
    let today = day(universe.time.now());
    let next = match universe.rng().u8(..10) {
        0 => return,
        1..4 => return universe.time.advance(LEASE * 2),
        4 => {
            universe.met("midnight");
            today.at(23, 59, 58, 0)
        }
        5 => (today + 5.days()).at(6, 0, 0, 0),
        _ => (today + 1.day()).at(6, 0, 0, 0),
    };
    universe.time.set(universe.time.now().max(next.in_tz(ZONE).unwrap().timestamp()));
}

/// Changes that last beyond one run.
fn upset(universe: &Universe, spoiled: &mut Vec<ItemId>) {
    universe.control().down = universe.one_in(5);
    universe.control().paused = false;
    if universe.one_in(4) {
        universe.past().poison.clear();
    }
    if universe.one_in(3) {
        *universe.skew() = SignedDuration::ZERO;
    }
    let invisible = universe.changes == Changes::All;
    match universe.rng().u8(..24) {
        0..6 => poison_a_row(universe),
        6 => {
            universe.met("mapping_changed");
            universe.handler().variant_version += 1;
        }
        7 => {
            universe.met("scope_changed");
            universe.handler().narrowed ^= true;
            universe.remember_sap();
        }
        8 => {
            universe.met("clock_ahead");
            *universe.skew() += SignedDuration::from_hours(24 * 60);
        }
        9..12 if invisible => universe.change_sap(|sap| {
            if let Some(item) = universe.rng().choice(sap.open_items().collect::<Vec<_>>()) {
                universe.met("unmappable");
                universe.past().is_spoiled = true;
                sap.set_unmappable(item, true).unwrap();
                spoiled.push(item);
            }
        }),
        12 if invisible => {
            universe.met("hidden_company_code");
            universe.past().hidden = true;
            universe.change_sap(|sap| sap.hide_company_code(HIDDEN_CODE));
        }
        13..17 if invisible => universe.do_business(15),
        17 => {
            universe.met("order_ignored");
            universe.past().was_out_of_order = true;
            universe.sandbox().sap.options.quirks.ignores_orderby = true;
        }
        _ => {}
    }
}

/// A run whose state is then lost to this collector: it was restored from a backup, or the run was made from a copy
/// of the data folder.
fn double_the_state(universe: &Arc<Universe>) {
    let handler = universe.handler().clone();
    let has_control_plane = handler.config().control_plane_url.is_some();
    let is_copy = has_control_plane && universe.one_in(2);
    let state = PipelineState::load(&*universe.store, "sap", "loader").unwrap();
    if (handler.four_hosts && !has_control_plane) || state.pass == 0 || !state.outbox.is_empty() {
        return;
    }
    universe.met(if is_copy { "second_folder" } else { "state_restored" });
    let backup = Backup::of(&universe.store);
    let names = universe.folder.list("owner/", None, 9).unwrap();
    let files: Vec<_> =
        names.iter().map(|name| (name, universe.folder.get(name).unwrap().unwrap())).collect();
    universe.control().down = false;
    universe.time.advance(LEASE * 2);
    universe.change_sap(|_| {});
    run(universe, Script::default(), Flags::default());
    universe.do_business(6);
    backup.restore(&universe.store);
    if is_copy {
        files.iter().for_each(|(name, bytes)| universe.folder.put(name, bytes).unwrap());
    }
    universe.note_restore();
}

/// Makes the Loader choke on a row, by preference on one that is about to be sent, or on all rows of its object.
fn poison_a_row(universe: &Universe) {
    let mut rng = universe.rng();
    let due = universe.differences().into_iter().map(|difference| (difference.object, difference.id));
    let held =
        OBJECTS.map(|object| universe.sandbox().loader.rows(object).into_keys().map(move |id| (object, id)));
    let rows: Vec<_> = if rng.u8(..4) > 0 { due.collect() } else { held.into_iter().flatten().collect() };
    let Some((object, id)) = rng.choice(rows) else { return };
    let effect =
        match rng.choice([None, None, Some(400), Some(403), Some(404), Some(500), Some(502)]).unwrap() {
            Some(status) if rng.u8(..4) == 0 => Effect::Status(status),
            None if rng.u8(..4) == 0 => Effect::RejectAll,
            Some(status) => Effect::FailOnRow { id, status },
            None => Effect::RejectRow(id),
        };
    universe.log(format!("poison in {object}: {effect:?}"));
    universe.past().poison.push((object, effect));
}

/// Faults stop, and then data must flow again.
fn calm(universe: &Arc<Universe>) {
    universe.log("calm".to_owned());
    (universe.control().down, universe.handler().narrowed) = (false, false);
    universe.control().paused = false;
    *universe.skew() = SignedDuration::ZERO;
    universe.past().poison.clear();
    universe.past().hidden = false;
    universe.time.advance(Duration::from_secs(600));
    universe.change_sap(|_| {});

    let deliver = |reconcile: bool| {
        // Old cleared items that SAP hid from a read are the operator's to ask for.
        let since = universe.past().missed_history.then(|| START - 1.year());
        let flags = Flags { reconcile, since, ..Flags::default() };
        let mut before = universe.sandbox().loader.batches().len();
        // Since that read began, as many rows may have left ahead of its position as have arrived behind it.
        let mut may_come_short = universe.is_reading_everything();
        let mut ending = run(universe, Script::default(), flags.clone());
        // The Loader repeats its first answer to a key, even one that miscounted or rejected.
        for _ in 0..3 {
            let says =
                |text| matches!(&ending, Some(Ending::Failed(error)) if error.to_string().contains(text));
            // Such a read fails at its end, by SAP's count, and the next run begins it again.
            let came_short = (std::mem::take(&mut may_come_short) || universe.past().was_out_of_order)
                && says("paging does not work");
            if came_short || universe.repeated_an_answer(before, says("does not account")) {
                before = universe.sandbox().loader.batches().len();
                ending = run(universe, Script::default(), flags.clone());
            }
        }
        assert!(ending == Some(Ending::Delivered), "flow: with no fault left, a run ended as {ending:?}");
    };
    let deep = universe.changes == Changes::All;
    deliver(deep);
    if universe.past().resumed {
        // That run finished an earlier one's full read, and speaks only for the time when that began.
        deliver(deep);
    }
    if universe.past().waits_for_parent {
        // A parent that no read brings is fetched by key, by the next run.
        deliver(false);
    }
    if universe.holds_mass_removal() {
        // All open items of a company code have vanished, and an operator confirms that.
        let flags = Flags { allow_mass_removal: true, ..Flags::default() };
        assert_eq!(run(universe, Script::default(), flags), Some(Ending::Delivered), "flow");
    }
    if universe.past().rendered_on_wrong_day {
        // An address is chosen by the collector's date, and chosen again by a deep reconciliation.
        universe.check_equal(&OBJECTS[1..]);
        deliver(true);
    }
    universe.check_equal(&OBJECTS);
    universe.check_at_rest();
}
