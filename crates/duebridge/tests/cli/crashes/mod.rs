//! The built programs under `kill -9` and on a full disk.

mod collector;
mod disk;
mod servers;

const KILLS: usize = 200;

/// Moments are random in earnest, since no seed could repeat them.
fn some_time_within(longest: std::time::Duration) {
    std::thread::sleep(longest.mul_f64(fastrand::f64()));
}
