use duebridge_clock::Clock;
use duebridge_config::Retry;
use duebridge_http_client::{Backoff, Response};

use duebridge_testkit::script::clock;

fn waits(retry: Retry, retry_after: Option<&str>) -> Vec<f64> {
    let clock = clock();
    let headers = retry_after.iter().map(|&value| ("retry-after".into(), value.into())).collect();
    let reply = Response::new(429, headers, Vec::new());
    let mut backoff = Backoff::new(&retry, &*clock);
    let wait = || {
        let before = clock.now();
        backoff.again(Some(&reply)).then(|| clock.now().duration_since(before).as_secs_f64())
    };
    std::iter::from_fn(wait).collect()
}

#[test]
fn waits_double_with_jitter_up_to_the_longest() {
    let found = waits(Retry { attempts: 7, max_wait_seconds: 10.0 }, None);
    assert_eq!(found.len(), 6);
    for (wait, most) in found.iter().zip([1.0, 2.0, 4.0, 8.0, 10.0, 10.0]) {
        assert!((most / 2.0..=most).contains(wait), "{found:?}");
    }
    assert_ne!(found[4], found[5]);
    assert_eq!(found, waits(Retry { attempts: 7, max_wait_seconds: 10.0 }, None));
}

#[test]
fn retry_after_counts_in_seconds_or_as_a_date_but_not_past_the_longest_wait() {
    let first = |value| waits(Retry::default(), Some(value))[0];
    assert_eq!(["7", "Mon, 02 Mar 2026 05:00:30 GMT", "86400"].map(first), [7.0, 30.0, 60.0]);
    assert!(
        ["soon", "-1", "NaN", "Sun, 01 Mar 2026 05:00:30 GMT"].map(first).iter().all(|wait| *wait <= 1.0)
    );
}
