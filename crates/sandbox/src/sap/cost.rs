//! What requests cost SAP, and how long a client waits for them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A request occupies one work process for a fixed time plus a time for each row of its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    pub request_millis: u32,
    pub row_micros: u32,
    /// A request that finds all of them busy waits for the first to come free.
    pub work_processes: usize,
}

impl Default for Cost {
    fn default() -> Self {
        Self { request_millis: 0, row_micros: 0, work_processes: 8 }
    }
}

impl Cost {
    pub(super) fn of(self, rows: usize) -> Duration {
        Duration::from_millis(self.request_millis.into())
            + Duration::from_micros(u64::from(self.row_micros) * rows as u64)
    }
}

/// When each busy work process comes free.
#[derive(Debug, Default)]
pub(super) struct WorkProcesses(Vec<Duration>);

impl WorkProcesses {
    /// Gives the time from `now` until the work is done.
    pub fn occupy(&mut self, now: Duration, work: Duration, available: usize) -> Duration {
        self.0.retain(|free_at| *free_at > now);
        self.0.sort_unstable();
        let start = if self.0.len() < available.max(1) { now } else { self.0.remove(0) };
        self.0.push(start + work);
        start + work - now
    }

    pub fn busy(&self) -> usize {
        self.0.len()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub rows: u64,
    /// Of the replies' bodies as sent, so packed where the client accepts gzip.
    pub bytes: u64,
}

/// What SAP was asked to do since the counters were last reset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Load {
    #[serde(flatten)]
    pub total: Traffic,
    /// By entity set, `$metadata` or `token`.
    pub objects: BTreeMap<String, Traffic>,
    /// The sum of what the requests cost, without the time spent waiting for a work process.
    pub work_micros: u64,
    /// The most work processes that were busy at once.
    pub most_at_once: usize,
    /// Requests that passed the logon and belonged to no session.
    pub logons: u64,
    pub failed_logons: u64,
}

impl Load {
    pub(super) fn count(&mut self, object: &str, rows: usize, bytes: usize, work: Duration, busy: usize) {
        for traffic in [&mut self.total, self.objects.entry(object.to_owned()).or_default()] {
            traffic.requests += 1;
            traffic.rows += rows as u64;
            traffic.bytes += bytes as u64;
        }
        self.work_micros += work.as_micros() as u64;
        self.most_at_once = self.most_at_once.max(busy);
    }
}
