//! The real control plane, agent and collector on loopback, on a clock that starts some days ago.

mod customer;
pub(crate) mod fleet;
pub(crate) mod story;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use duebridge_clock::Clock;
use duebridge_control::{Actor, App, ControlPlane, Settings};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use tempfile::TempDir;

use crate::exit::{Failure, Outcome};

const ZONE: &str = "Europe/Berlin";
/// The hour of the default schedule.
const RUN_HOUR: i8 = 6;
/// Shows that a folder's contents are a demo's, and so may be replaced.
const MARKER: &str = ".duebridge-demo";
const CONTROL_FOLDER: &str = "control";
const HANDLERS_FOLDER: &str = "handlers";

/// Runs at the real pace from wherever it is set, and skips every wait.
#[derive(Default)]
struct ShiftedClock(Mutex<SignedDuration>);

impl ShiftedClock {
    fn shift(&self) -> MutexGuard<'_, SignedDuration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, time: Timestamp) {
        *self.shift() = time.duration_since(Timestamp::now());
    }
}

impl Clock for ShiftedClock {
    fn now(&self) -> Timestamp {
        Timestamp::now() + *self.shift()
    }

    fn sleep(&self, duration: Duration) {
        *self.shift() += SignedDuration::try_from(duration).unwrap_or_default();
    }
}

/// What the demo's customers share: a folder, a clock and a control plane.
pub(crate) struct Stage {
    plane: ControlPlane,
    clock: Arc<ShiftedClock>,
    zone: TimeZone,
    first_day: Date,
    folder: PathBuf,
    // Last, so that it goes after the server has closed its database.
    _temporary: Option<TempDir>,
}

impl Stage {
    /// The last of `days` is that of the latest run that a daily schedule would have made.
    pub(crate) fn set(data: Option<PathBuf>, listen: &str, days: i64) -> Outcome<Self> {
        let (folder, temporary) = match data {
            Some(folder) => (claim(&folder).map(|()| folder)?, None),
            None => tempfile::Builder::new()
                .prefix("duebridge-demo")
                .tempdir()
                .map(|made| (made.path().to_owned(), Some(made)))?,
        };
        let (zone, clock) = (TimeZone::get(ZONE)?, Arc::new(ShiftedClock::default()));
        let now = Timestamp::now().to_zoned_datetime(zone.clone());
        let first_day = now.date() - (days - i64::from(now.hour() >= RUN_HOUR)).days();
        clock.set(first_day.at(RUN_HOUR - 1, 0, 0, 0).to_zoned_datetime(zone.clone())?.timestamp());
        let app = App::open(Settings { clock: clock.clone(), ..Settings::new(folder.join(CONTROL_FOLDER)) })?;
        Ok(Self {
            plane: ControlPlane::start(app, listen)?,
            clock,
            zone,
            first_day,
            folder,
            _temporary: temporary,
        })
    }

    fn app(&self) -> &App {
        self.plane.app()
    }

    fn employee(&self) -> Actor {
        Actor::operator()
    }

    /// Sets the clock to when the schedule fires on a day, counted from 0.
    fn wake_on(&self, day: i64) -> Outcome<Date> {
        let date = self.first_day + day.days();
        self.clock.set(date.at(RUN_HOUR, 0, 1, 0).to_zoned_datetime(self.zone.clone())?.timestamp());
        Ok(date)
    }
}

/// Empties the folder of an earlier demo, and refuses one that holds anything else under the same names.
fn claim(folder: &Path) -> Outcome {
    let taken = [CONTROL_FOLDER, HANDLERS_FOLDER]
        .map(|name| folder.join(name))
        .into_iter()
        .filter(|path| path.exists())
        .collect::<Vec<_>>();
    if let Some(path) = taken.first().filter(|_| !folder.join(MARKER).exists()) {
        return Err(Failure::usage(format!(
            "{} is not a demo's; give --data an empty folder",
            path.display()
        )));
    }
    let renew = || {
        taken.iter().try_for_each(std::fs::remove_dir_all)?;
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join(MARKER), "")
    };
    renew().map_err(|error| Failure::usage(format!("cannot use --data {}: {error}", folder.display())))
}
