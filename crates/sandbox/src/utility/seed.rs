//! Utilities of a given size.

use jiff::civil::Date;

use super::business::FEWEST_EVENTS_PER_DAY;
use super::{Posting, Utility, names};

const HISTORY_DAYS: usize = 120;
const ITEMS_PER_DEBTOR: usize = 10;

/// The same shape always gives the same utility.
#[derive(Debug, Clone)]
pub struct Shape {
    pub seed: u64,
    /// The utility's first `today`. Its history ends the day before.
    pub start: Date,
    /// `BPItem` rows. The last event of the history may add a few more.
    pub items: usize,
    /// The first gets most of the accounts.
    pub company_codes: Vec<String>,
}

impl Shape {
    /// With the company codes 1000, 2000 and 3000.
    pub fn new(seed: u64, start: Date, items: usize) -> Self {
        Self { seed, start, items, company_codes: ["1000", "2000", "3000"].map(str::to_owned).into() }
    }
}

impl Utility {
    /// Customers, and 120 days of their business.
    pub fn seeded(shape: &Shape) -> Self {
        let mut utility = Self::founded(shape);
        for _ in 0..(shape.items / ITEMS_PER_DEBTOR).max(3) {
            utility.add_customer();
        }
        utility.live_through(shape, Self::past_event);
        utility
    }

    /// For benchmarks: exactly `items` open documents of one item, and a tenth as many debtors with
    /// one account each.
    pub fn flat(shape: &Shape) -> Self {
        let mut utility = Self::founded(shape);
        for _ in 0..shape.items.div_ceil(ITEMS_PER_DEBTOR) {
            let (name, company_code) = (names::name(&mut utility.rng), utility.any_company_code());
            utility.add_debtor(&name, &company_code);
        }
        utility.live_through(shape, |utility| {
            let posting = Posting { text: names::item_text(&mut utility.rng), ..Posting::default() };
            let units = utility.any_units();
            utility.any_account().and_then(|account| utility.post_units(account, &posting, &[units]).ok());
        });
        utility
    }

    fn founded(shape: &Shape) -> Self {
        let mut utility = Self::empty(shape.start);
        utility.today = utility.in_days(-400);
        utility.rng = fastrand::Rng::with_seed(shape.seed);
        utility.events_per_day = (shape.items / HISTORY_DAYS).max(FEWEST_EVENTS_PER_DAY);
        if !shape.company_codes.is_empty() {
            utility.company_codes.clone_from(&shape.company_codes);
        }
        utility
    }

    fn live_through(&mut self, shape: &Shape, mut event: impl FnMut(&mut Self)) {
        self.today = shape.start;
        self.today = self.in_days(-(HISTORY_DAYS as i32));
        for day in 1..=HISTORY_DAYS {
            while self.rows < shape.items * day / HISTORY_DAYS {
                event(self);
            }
            self.today = self.in_days(1);
        }
    }
}
