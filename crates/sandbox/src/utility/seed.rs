//! Utilities of a given size.

use jiff::ToSpan;
use jiff::civil::Date;

use super::business::FEWEST_EVENTS_PER_DAY;
use super::supply::{self, Supply};
use super::{Activity, Posting, Utility, names};

const HISTORY_DAYS: usize = 120;
const ITEMS_PER_DEBTOR: usize = 10;
/// Budget billing and its down payments make up about 12 of them.
const ITEMS_PER_SUPPLIED_DEBTOR: usize = 18;
/// Below this size a realistic utility invoices every quarter and has its rare events often.
const FEWEST_ITEMS_TO_SCALE: usize = 500;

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
    /// An energy supplier. Most accounts pay monthly budget billing by direct debit, and there are locks
    /// and every other reason against dunning.
    pub fn realistic(shape: &Shape) -> Self {
        let (months, everyday_factor) = if shape.items < FEWEST_ITEMS_TO_SCALE { (3, 1) } else { (12, 6) };
        let mut utility = Self::founded(shape);
        utility.supply = Some(Supply::new(months, everyday_factor));
        let customers = (shape.items / ITEMS_PER_SUPPLIED_DEBTOR).max(3);
        for _ in 0..customers {
            let days_ago = utility.rng.i32(1..=i32::from(months) * 30);
            utility.add_customer(shape.start.saturating_sub(days_ago.days()));
        }
        let events = utility.past_events();
        let other_rows = shape.items.saturating_sub(customers * usize::from(months));
        let mut posted = 0;
        while utility.today < shape.start {
            supply::do_routine(&mut utility, &mut Activity::new());
            let days_left = (shape.start - utility.today).get_days() as usize - 1;
            while posted < other_rows * HISTORY_DAYS.saturating_sub(days_left) / HISTORY_DAYS
                && utility.rows < shape.items
            {
                let before = utility.rows;
                utility.any_event(&events);
                posted += utility.rows - before;
            }
            utility.today = utility.in_days(1);
        }
        utility
    }

    /// Customers who get invoices, and 120 days of their business, without budget billing or locks.
    pub fn seeded(shape: &Shape) -> Self {
        let mut utility = Self::founded(shape);
        for _ in 0..(shape.items / ITEMS_PER_DEBTOR).max(3) {
            utility.add_customer(shape.start);
        }
        let events = utility.past_events();
        utility.live_through(shape, |utility| {
            utility.any_event(&events);
        });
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
