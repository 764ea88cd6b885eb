//! A large item takes ten times its size while it is read or merged, so a process works on one at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

static LARGE_ITEMS: Mutex<()> = Mutex::new(());

/// Its holder must not wait for a second one.
pub struct Turn {
    _guard: MutexGuard<'static, ()>,
}

pub fn wait_for_turn() -> Turn {
    Turn { _guard: LARGE_ITEMS.lock().unwrap_or_else(PoisonError::into_inner) }
}
