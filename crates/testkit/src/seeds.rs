//! Plays a simulation's seeds on all processors.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const DEFAULT_SEEDS: Range<u64> = 0..200;

/// What one seed has come to.
pub struct Played {
    pub failure: Option<String>,
    pub journal: Vec<String>,
    /// How often each kind of fault or circumstance has occurred.
    pub occurred: BTreeMap<String, u64>,
}

/// `DUEBRIDGE_SEEDS` names one seed (`17`) or a range (`0..10000`).
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DUEBRIDGE_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("DUEBRIDGE_SEEDS is like `17` or `0..10000`");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// The message of the panic in which `story` ends, if it does.
pub fn failure_of(story: impl FnOnce()) -> Option<String> {
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(story)).err()?;
    Some(panic.downcast::<String>().map_or("a panic".to_owned(), |text| *text))
}

/// Fails if a seed does, or if 200 seeds or more have not met all `kinds`. A single seed prints its journal.
pub fn play_seeds(kinds: &str, play: impl Fn(u64) -> Played + Sync) {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let failures = Mutex::new(BTreeMap::new());
    let occurred = Mutex::new(BTreeMap::<String, u64>::new());
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            let played = play(seed);
            if seeds.end - seeds.start == 1 {
                eprintln!("{}", played.journal.join("\n"));
            }
            failures.lock().unwrap().extend(played.failure.map(|failure| (seed, failure)));
            for (kind, count) in played.occurred {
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
        "{} seeds failed:\n{}\nTo see one alone, run this test with DUEBRIDGE_SEEDS={}",
        failures.len(),
        failures.iter().map(headline).collect::<Vec<_>>().join("\n"),
        failures.keys().next().unwrap(),
    );
    if seeds.end - seeds.start >= DEFAULT_SEEDS.end {
        let missing: Vec<&str> =
            kinds.split_whitespace().filter(|kind| !occurred.contains_key(*kind)).collect();
        assert!(missing.is_empty(), "no seed met {missing:?}");
    }
}
