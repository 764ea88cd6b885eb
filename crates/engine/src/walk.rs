//! Reads records by rising keys, from a space that nothing writes to meanwhile.

use duebridge_model::codec::Damaged;

use crate::{Engine, Error};

/// Keys without a record come in long runs, as in a first read. After two reads in a row that found nothing, this
/// looks where the next record stands, and asks the store nothing until then.
pub(crate) struct Walk {
    space: String,
    ahead: Ahead,
}

/// What is known of the records past the last key that was asked for.
enum Ahead {
    Unknown,
    /// The last read found nothing.
    Doubtful,
    NothingBefore(String),
    Nothing,
}

impl Walk {
    pub(crate) fn new(space: String) -> Self {
        Self { space, ahead: Ahead::Unknown }
    }

    /// As [`Engine::read`], for sorted keys above all that it was asked for before.
    pub(crate) fn read<T: Default>(
        &mut self,
        engine: &Engine,
        keys: &[&str],
        decode: impl Fn(&[u8]) -> Result<T, Damaged>,
    ) -> Result<Vec<T>, Error> {
        debug_assert!(keys.is_sorted(), "a record would be taken for missing");
        let Some(&last) = keys.last() else { return Ok(Vec::new()) };
        match &self.ahead {
            Ahead::NothingBefore(next) if **next <= *last => self.ahead = Ahead::Unknown,
            Ahead::NothingBefore(_) | Ahead::Nothing => {
                return Ok(keys.iter().map(|_| T::default()).collect());
            }
            Ahead::Unknown | Ahead::Doubtful => {}
        }
        let mut found = false;
        let records = engine.read(&self.space, keys, |bytes| {
            found = true;
            decode(bytes)
        })?;
        self.ahead = match self.ahead {
            _ if found => Ahead::Unknown,
            // Not after the first read, which is often the only one.
            Ahead::Unknown => Ahead::Doubtful,
            _ => {
                let next = engine.store().scan(&self.space, "", Some(last), 1)?.pop();
                next.map_or(Ahead::Nothing, |(key, _)| Ahead::NothingBefore(key))
            }
        };
        Ok(records)
    }
}
