//! Amounts are whole numbers of a currency's smallest unit.

use rust_decimal::Decimal;

use super::Refused;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Currency {
    #[default]
    Eur,
    Jpy,
    Kwd,
}

impl Currency {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Eur => "EUR",
            Self::Jpy => "JPY",
            Self::Kwd => "KWD",
        }
    }

    fn digits(self) -> u32 {
        match self {
            Self::Eur => 2,
            Self::Jpy => 0,
            Self::Kwd => 3,
        }
    }

    pub(crate) fn decimal(self, units: i64) -> Decimal {
        Decimal::new(units, self.digits())
    }

    pub(crate) fn units(self, amount: &str) -> Result<i64, Refused> {
        // SAP's amount fields hold 13 digits, which also keeps every sum far from overflow.
        const LIMIT: i64 = 10_i64.pow(13);
        Decimal::from_str_exact(amount)
            .ok()
            .and_then(|amount| amount.checked_mul(Decimal::from(10_i64.pow(self.digits()))))
            .filter(|units| units.fract().is_zero())
            .and_then(|units| i64::try_from(units).ok())
            .filter(|units| (1 - LIMIT..LIMIT).contains(units))
            .ok_or_else(|| {
                let (code, example) = (self.code(), self.decimal(12_345));
                Refused(format!("`{amount}` is no amount in {code}; write up to 13 digits, like {example}"))
            })
    }
}
