//! Master data: partners, their addresses and their contract accounts.

use jiff::ToSpan;
use jiff::civil::Date;

use super::records::{Account, AccountId, AccountTerms, Address, Partner, STANDARD_USAGE, Usage, Validity};
use super::{Currency, Refused, Utility, names};

impl Utility {
    /// A partner with one address and no contract account, so not yet a debtor.
    pub fn add_partner(&mut self, name: &str) -> u64 {
        let number = self.partner_numbers.draw();
        let addresses = vec![self.standard_address(name, Validity::default())];
        let partner = Partner {
            name: name.into(),
            language: "DE".into(),
            addresses,
            created: self.today,
            ..Partner::default()
        };
        self.partners.insert(number, partner);
        number
    }

    pub fn add_account(&mut self, partner: u64, company_code: &str) -> Result<AccountId, Refused> {
        self.partner_mut(partner)?;
        let account = self.account_numbers.draw();
        Ok(self.open_account(AccountId { account, partner }, company_code))
    }

    /// A partner with one address and one contract account.
    pub fn add_debtor(&mut self, name: &str, company_code: &str) -> AccountId {
        let id = AccountId { partner: self.add_partner(name), account: self.account_numbers.draw() };
        self.open_account(id, company_code)
    }

    pub(super) fn rename_account(&mut self, id: AccountId, name: &str) -> Result<(), Refused> {
        let today = self.today;
        let account = self.account_mut(id)?;
        (account.name, account.changed) = (name.into(), Some(today));
        Ok(())
    }

    /// Changes the account's terms and sets its `LastChangeDate`.
    pub fn change_account(
        &mut self,
        id: AccountId,
        change: impl FnOnce(&mut AccountTerms),
    ) -> Result<(), Refused> {
        let today = self.today;
        let account = self.account_mut(id)?;
        change(&mut account.terms);
        account.changed = Some(today);
        Ok(())
    }

    /// Changes a partner and sets its `LastChangeDate`.
    pub fn change_partner(&mut self, partner: u64, change: impl FnOnce(&mut Partner)) -> Result<(), Refused> {
        let today = self.today;
        let partner = self.partner_mut(partner)?;
        change(partner);
        partner.changed = Some(today);
        Ok(())
    }

    /// Changes the addresses and leaves the partner's dates alone, so that no delta sees it.
    pub fn change_addresses(
        &mut self,
        partner: u64,
        change: impl FnOnce(&mut Vec<Address>),
    ) -> Result<(), Refused> {
        change(&mut self.partner_mut(partner)?.addresses);
        Ok(())
    }

    /// A new standard address from that day on; the others end the day before. No delta sees it.
    pub fn move_house(&mut self, partner: u64, on: Date) -> Result<(), Refused> {
        let name = self.partner_mut(partner)?.name.clone();
        let new = self.standard_address(&name, Validity::since(on));
        let last_day = on.saturating_sub(1.day());
        self.change_addresses(partner, |addresses| {
            addresses.retain(|address| address.validity.from < on);
            for address in addresses.iter_mut() {
                let usages = address.usages.iter_mut().map(|usage| &mut usage.validity);
                for validity in usages.chain([&mut address.validity]) {
                    validity.until = validity.until.min(last_day);
                }
            }
            addresses.push(new);
        })
    }

    /// A made-up customer, with any of the address constellations that occur in practice.
    pub(super) fn add_random_partner(&mut self) -> u64 {
        let name = names::name(&mut self.rng);
        let number = self.add_partner(&name);
        let mut second = self.standard_address(&name, Validity::default());
        let (constellation, language, blocked) =
            (self.rng.u8(..20), self.rng.u8(..20), self.rng.u8(..40) == 0);
        let past = Validity { until: self.in_days(-30), ..Validity::default() };
        let Some(partner) = self.partners.get_mut(&number) else { return number };
        partner.blocked = blocked;
        partner.language = ["", "EN", "TR"].get(usize::from(language)).copied().unwrap_or("DE").into();
        match constellation {
            0 => partner.addresses.clear(),
            // The standard address wins over a newer one for letters.
            1 | 2 => second.usages[0].kind = "POST".into(),
            // The newer one was the standard once, or is no longer valid at all.
            3 => second.usages[0].validity = past,
            4 => second.validity = past,
            // With no standard address, the highest number wins.
            5 => {
                second.usages.clear();
                partner.addresses[0].usages.clear();
            }
            _ => {}
        }
        if (1..=5).contains(&constellation) {
            partner.addresses.reserve_exact(1);
            partner.addresses.push(second);
        }
        number
    }

    pub(super) fn open_account(&mut self, id: AccountId, company_code: &str) -> AccountId {
        let account = Account {
            terms: AccountTerms::default(),
            name: names::account_name(&mut self.rng).into(),
            company_code: company_code.into(),
            currency: Currency::Eur,
            created: self.today,
            changed: None,
            used_by_other_codes: false,
        };
        self.accounts.insert(id, account);
        self.partners.entry(id.partner).and_modify(|partner| partner.accounts.push(id.account));
        id
    }

    fn standard_address(&mut self, name: &str, validity: Validity) -> Address {
        let usages = vec![Usage { kind: STANDARD_USAGE.into(), validity }];
        Address { id: self.address_numbers.draw(), validity, usages, ..names::address(&mut self.rng, name) }
    }

    pub(crate) fn partner_mut(&mut self, partner: u64) -> Result<&mut Partner, Refused> {
        self.partners.get_mut(&partner).ok_or_else(|| Refused(format!("there is no partner {partner}")))
    }

    pub(crate) fn account_mut(&mut self, id: AccountId) -> Result<&mut Account, Refused> {
        self.accounts.get_mut(&id).ok_or_else(|| Refused(format!("there is no contract account {id}")))
    }
}
