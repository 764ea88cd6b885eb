//! Does the tasks of the itinerary, one unit at a time.

use duebridge_model::RowTypeId;

use crate::error::Halt;
use crate::itinerary::Task;
use crate::session::Session;
use crate::state::{Position, Reset};
use crate::{Next, read};

impl Session<'_> {
    /// Does one unit of the current task.
    pub(crate) fn advance(&mut self) -> Result<(), Halt> {
        let (row_type, task) = self.task().ok_or_else(duebridge_engine::Error::damaged)?;
        if self.host.only == Some(Next::Deliver) {
            self.publisher.flush()?;
        }
        match task {
            Task::Announce => return self.announce(),
            Task::Fetch(raw, read) => return self.read(row_type, raw, read),
            Task::Settle => self.publisher.flush()?,
            Task::Conclude => return self.conclude(row_type),
            _ => self.host.require(Next::Transform)?,
        }
        let position = match task {
            Task::Reset => self.reset()?,
            Task::Want(raw) => self.want(raw)?,
            Task::Sweep(raw) => return self.sweep(raw),
            Task::Pending => {
                let seen = self.counter(row_type, None);
                if self.publisher.plan_pending(row_type, &seen)? {
                    return Ok(());
                }
                Position::End
            }
            Task::Retry => {
                let last = self.publisher.plan_troubled(row_type, self.run.position.key())?;
                last.map_or(Position::End, Position::After)
            }
            Task::Remove => self.publisher.remove(row_type).map(|()| Position::End)?,
            Task::Total => self.total(row_type)?,
            _ => Position::End,
        };
        self.save_at(position)
    }

    fn reset(&mut self) -> Result<Position, Halt> {
        match self.state.reset {
            Some(Reset::Wipe) => self.publisher.wipe()?,
            Some(Reset::Resend) => {
                self.publisher.flush()?;
                let (round, after) = self.run.position.round();
                if let Some(&row_type) = self.rows.get(round as usize) {
                    let (_, last) = self.publisher.resend_some(row_type, after.as_deref(), &|_| true)?;
                    return Ok(Position::Round(round + u64::from(last.is_none()), last));
                }
            }
            None => {}
        }
        self.state.reset = None;
        if self.state.full_read.as_ref().is_some_and(|full| full.prepared) {
            return Ok(Position::End);
        }
        let mut stored = false;
        for raw in self.model.raws.iter().filter(|raw| raw.odata.is_some()) {
            self.publisher.clear(&read::seen_space(raw))?;
            if self.state.full_read.is_some() {
                read::wanted_spaces(raw).iter().try_for_each(|space| self.publisher.clear(space))?;
            }
            if let Some((item_type, _)) = raw.snapshots().next() {
                stored |= !self.pool.scan(item_type, None, 1)?.is_empty();
            }
        }
        if let Some(full) = &mut self.state.full_read {
            (full.prepared, full.sweep) = (true, stored);
            // It meets every row again, and sets aside anew those that still have no key.
            self.publisher.clear(read::SET_ASIDE)?;
        }
        self.state.seen = 0;
        self.publisher.forget_read_totals();
        Ok(Position::End)
    }

    fn total(&mut self, row_type: RowTypeId) -> Result<Position, Halt> {
        let mut after = self.run.position.key().map(str::to_owned);
        while let Some(last) =
            self.publisher.ledgers().sum_some(row_type, after.as_deref(), &mut self.run.totals)?
        {
            if self.out_of_time() {
                return Ok(Position::After(last));
            }
            after = Some(last);
        }
        Ok(Position::End)
    }
}
