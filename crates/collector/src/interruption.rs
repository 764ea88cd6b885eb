//! Notices SIGTERM and a pause between two requests to the Loader, and during a wait.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use duebridge_config::Status;
use jiff::{SignedDuration, Timestamp};

use crate::Host;
use crate::report::{RENEWAL, SILENCE};

struct Watch {
    asked_at: Timestamp,
    /// How long the control plane is left alone after that.
    interval: SignedDuration,
    is_paused: bool,
}

/// Says whether the host has been told to stop or, with `heeds_pause`, the handler has been paused.
pub(crate) fn watch(host: &Host, heeds_pause: bool) -> Arc<dyn Fn() -> bool + Send + Sync> {
    let (stop, clock, id) = (host.stop.clone(), host.clock.clone(), host.config.id.clone());
    let control = host.control.clone().filter(|_| heeds_pause);
    let watch = Mutex::new(Watch { asked_at: clock.now(), interval: RENEWAL, is_paused: false });
    Arc::new(move || {
        stop.load(Ordering::Relaxed)
            || control.as_ref().is_some_and(|control| {
                let mut watch = watch.lock().unwrap_or_else(PoisonError::into_inner);
                if !watch.is_paused && clock.now().duration_since(watch.asked_at).abs() >= watch.interval {
                    let status = control.mapping(&id).map(|mapping| mapping.status);
                    let interval = if status.is_ok() { RENEWAL } else { SILENCE };
                    *watch = Watch {
                        asked_at: clock.now(),
                        interval,
                        is_paused: matches!(status, Ok(Status::Paused)),
                    };
                }
                watch.is_paused
            })
    })
}
