//! The services, their entity types, and where each field's value comes from.

use jiff::civil::Date;
use rust_decimal::Decimal;

use super::options::SapOptions;
use crate::utility::LockRow;
use crate::utility::records::{
    Account, AccountId, Address, Email, ItemId, Partner, Plan, Reason, Receivable, Statistical, SubItem,
    Substitute, Usage, code_text,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V2,
    V4,
}

pub(super) struct Service {
    pub path: &'static str,
    pub namespace: &'static str,
    pub version: Version,
    pub entity: &'static Entity,
}

pub(super) struct Entity {
    pub table: Table,
    pub set: &'static str,
    /// How many of the first properties form the key.
    pub key_fields: usize,
    pub properties: &'static [Property],
    pub navigations: &'static [(&'static str, &'static Entity)],
}

impl Entity {
    pub fn key(&self) -> &'static [Property] {
        &self.properties[..self.key_fields]
    }

    pub fn with_descendants(&'static self) -> Vec<&'static Self> {
        [self]
            .into_iter()
            .chain(self.navigations.iter().flat_map(|(_, child)| child.with_descendants()))
            .collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    Partners,
    Addresses,
    Emails,
    Usages,
    Accounts,
    Items,
    Plans,
    Locks,
}

pub(super) struct Property {
    pub name: &'static str,
    pub kind: Kind,
    pub read: for<'a> fn(Row<'a>, &'a SapOptions) -> Cell<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// With its greatest length.
    Text(usize),
    /// A string of digits, with zeros up to this length.
    Padded(usize),
    /// A string of up to ten digits, without zeros, that sorts as a number.
    Bare,
    Flag,
    Date,
    /// A timestamp at the first second of a day.
    DayStart,
    /// A timestamp at the last second of a day.
    DayEnd,
    Amount,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Text(&'a str),
    Number(u64),
    Flag(bool),
    Date(Date),
    Amount(Decimal),
}

#[derive(Clone, Copy)]
pub(super) enum Row<'a> {
    Partner(u64, &'a Partner),
    Address(u64, &'a Address),
    /// With the address's number, and its own position from 1.
    Email(u64, u64, &'a Email),
    /// With the partner's number and the address's.
    Usage(u64, u64, &'a Usage),
    Account(AccountId, &'a Account),
    Item(ItemId, &'a Receivable, u64, &'a SubItem),
    Plan(u64, &'a Plan),
    Lock(&'a LockRow),
}

macro_rules! properties {
    ($row:pat, $options:ident; $($name:literal $kind:expr => $cell:expr,)+) => {
        &[$(Property {
            name: $name,
            kind: $kind,
            // Each property takes only some of what the row's pattern binds.
            #[allow(unused_variables)]
            read: |row, $options| match row {
                $row => $cell,
                _ => Cell::Null,
            },
        },)+]
    };
}

fn date(date: Option<Date>) -> Cell<'static> {
    date.map_or(Cell::Null, Cell::Date)
}

fn number(number: Option<u64>) -> Cell<'static> {
    number.map_or(Cell::Text(""), Cell::Number)
}

fn code(code: Option<char>) -> Cell<'static> {
    Cell::Text(code.and_then(code_text).unwrap_or_default())
}

fn text_if<'a>(set: bool, text: &'a str, otherwise: &'a str) -> Cell<'a> {
    Cell::Text(if set { text } else { otherwise })
}

fn reason_code(reason: Reason, options: &SapOptions) -> &str {
    match reason {
        Reason::Payment => &options.payment_reason,
        Reason::Reversal => "05",
        Reason::WriteOff => "04",
        Reason::MassWriteOff => "14",
        Reason::Invoicing => "07",
        Reason::Other if options.payment_reason == "01" => "08",
        Reason::Other => "01",
    }
}

static PARTNER: Entity = Entity {
    table: Table::Partners,
    set: "A_BusinessPartner",
    key_fields: 1,
    properties: properties! { Row::Partner(id, partner), options;
        "BusinessPartner" Kind::Bare => Cell::Number(id),
        "BusinessPartnerFullName" Kind::Text(81) => Cell::Text(&partner.name),
        "CorrespondenceLanguage" Kind::Text(2) => Cell::Text(&partner.language),
        "BusinessPartnerIsBlocked" Kind::Flag => Cell::Flag(partner.blocked),
        "BusinessPartnerDeathDate" Kind::Date => date(partner.died),
        "BusinessPartnerGrouping" Kind::Text(4) => Cell::Text("BP02"),
        "CreationDate" Kind::Date => Cell::Date(partner.created),
        "LastChangeDate" Kind::Date => date(partner.changed),
    },
    navigations: &[("to_BusinessPartnerAddress", &ADDRESS)],
};

static ADDRESS: Entity = Entity {
    table: Table::Addresses,
    set: "A_BusinessPartnerAddress",
    key_fields: 2,
    properties: properties! { Row::Address(partner, address), options;
        "BusinessPartner" Kind::Bare => Cell::Number(partner),
        "AddressID" Kind::Bare => Cell::Number(address.id),
        "StreetName" Kind::Text(60) => Cell::Text(&address.street),
        "HouseNumber" Kind::Text(10) => Cell::Text(&address.house_number),
        "PostalCode" Kind::Text(10) => Cell::Text(&address.postal_code),
        "CityName" Kind::Text(40) => Cell::Text(&address.city),
        "Country" Kind::Text(3) => Cell::Text(&address.country),
        "CareOfName" Kind::Text(40) => Cell::Text(&address.care_of),
        "POBox" Kind::Text(10) => Cell::Text(&address.po_box),
        "POBoxPostalCode" Kind::Text(10) => Cell::Text(&address.po_box_postal_code),
        "ValidityStartDate" Kind::DayStart => Cell::Date(address.validity.from),
        "ValidityEndDate" Kind::DayEnd => Cell::Date(address.validity.until),
    },
    navigations: &[("to_EmailAddress", &EMAIL), ("to_AddressUsage", &USAGE)],
};

static EMAIL: Entity = Entity {
    table: Table::Emails,
    set: "A_AddressEmailAddress",
    key_fields: 3,
    properties: properties! { Row::Email(address, ordinal, email), options;
        "AddressID" Kind::Bare => Cell::Number(address),
        "Person" Kind::Text(10) => Cell::Text(""),
        "OrdinalNumber" Kind::Bare => Cell::Number(ordinal),
        "EmailAddress" Kind::Text(241) => Cell::Text(&email.address),
        "IsDefaultEmailAddress" Kind::Flag => Cell::Flag(email.default),
    },
    navigations: &[],
};

static USAGE: Entity = Entity {
    table: Table::Usages,
    set: "A_BuPaAddressUsage",
    key_fields: 4,
    properties: properties! { Row::Usage(partner, address, usage), options;
        "BusinessPartner" Kind::Bare => Cell::Number(partner),
        "ValidityEndDate" Kind::DayEnd => Cell::Date(usage.validity.until),
        "AddressUsage" Kind::Text(10) => Cell::Text(&usage.kind),
        "AddressID" Kind::Bare => Cell::Number(address),
        "ValidityStartDate" Kind::DayStart => Cell::Date(usage.validity.from),
    },
    navigations: &[],
};

static ACCOUNT: Entity = Entity {
    table: Table::Accounts,
    set: "ContractAccountPartner",
    key_fields: 2,
    properties: properties! { Row::Account(id, account), options;
        "ContractAccount" Kind::Padded(12) => Cell::Number(id.account),
        "BusinessPartner" Kind::Padded(10) => Cell::Number(id.partner),
        "ContractAccountName" Kind::Text(35) => Cell::Text(&account.name),
        "CAStandardCompanyCode" Kind::Text(4) => Cell::Text(&account.company_code),
        "CAPaymentMethodForIncgPayment" Kind::Text(1) => text_if(account.terms.direct_debit, "E", ""),
        "CAAlternativeDunningRecipient" Kind::Padded(10) => number(account.terms.dunning_recipient),
        "CreationDate" Kind::Date => Cell::Date(account.created),
        "LastChangeDate" Kind::Date => date(account.changed),
    },
    navigations: &[],
};

static ITEM: Entity = Entity {
    table: Table::Items,
    set: "BPItem",
    key_fields: 4,
    properties: properties! { Row::Item(id, item, position, sub), options;
        "CADocumentNumber" Kind::Padded(12) => Cell::Number(id.document),
        "CARepetitionItemNumber" Kind::Padded(3) => Cell::Number(id.repetition.into()),
        "CABPItemNumber" Kind::Padded(4) => Cell::Number(id.item.into()),
        "CASubItemNumber" Kind::Padded(3) => Cell::Number(position),
        "CompanyCode" Kind::Text(4) => Cell::Text(&item.company_code),
        "BusinessPartner" Kind::Padded(10) => Cell::Number(item.account.partner),
        "ContractAccount" Kind::Padded(12) => Cell::Number(item.account.account),
        "CAReferenceDocument" Kind::Text(16) => Cell::Text(&item.reference),
        "CABPItemText" Kind::Text(50) => Cell::Text(&sub.terms.text),
        "CADocumentDate" Kind::Date => Cell::Date(item.posting_date),
        "CAPostingDate" Kind::Date => Cell::Date(item.posting_date),
        "CANetDueDate" Kind::Date => Cell::Date(sub.terms.due_date),
        "CADeferralDate" Kind::Date => date(sub.terms.deferred_until),
        "CAAmountInTransactionCurrency" Kind::Amount => Cell::Amount(item.currency.decimal(sub.units)),
        "TransactionCurrency" Kind::Text(5) =>
            Cell::Text(if item.unmappable && position == 0 { "" } else { item.currency.code() }),
        "CAClearingStatus" Kind::Text(1) => Cell::Text(if sub.is_open() { "" } else { "9" }),
        "CAClearingDate" Kind::Date => date(sub.clearing.map(|clearing| clearing.date)),
        "CAClearingDocumentNumber" Kind::Padded(12) => number(sub.clearing.map(|clearing| clearing.document)),
        "CAClearingReason" Kind::Text(2) =>
            Cell::Text(sub.clearing.map_or("", |clearing| reason_code(clearing.reason, options))),
        "CAStatisticalItemCode" Kind::Text(1) => Cell::Text(match item.statistical {
            Statistical::No => "",
            Statistical::Fee => "G",
            Statistical::Interest => "I",
            Statistical::Deposit => "H",
            Statistical::BudgetBilling => "P",
            Statistical::Installment => "R",
            Statistical::CollectiveBill => "S",
        }),
        "CASubstituteDocumentNumber" Kind::Padded(12) => number(sub.substitute.map(
            |(Substitute::Plan(number) | Substitute::CollectiveBill(number) | Substitute::Promise(number))| number,
        )),
        "CASubstituteDocumentCategory" Kind::Text(1) => Cell::Text(match sub.substitute {
            None => "",
            Some(Substitute::Plan(_)) => "R",
            Some(Substitute::CollectiveBill(_)) => "S",
            Some(Substitute::Promise(_)) => "P",
        }),
        "CAItemIsExcludedFromDunning" Kind::Flag => Cell::Flag(sub.terms.excluded),
        "CAPaymentMethod" Kind::Text(1) => text_if(sub.terms.direct_debit, "E", ""),
        "CAGrpgCodeForTransfToCollAgcy" Kind::Text(3) =>
            text_if(sub.terms.collection_agency, "001", &options.empty_code),
        "CAIsIncludedInCollectionCase" Kind::Flag => Cell::Flag(sub.terms.collection_case),
        "CAWorkflowCheckReason" Kind::Text(2) => text_if(sub.terms.under_review, "01", ""),
        "CAClearingRestrictionCode" Kind::Text(1) => code(sub.terms.clearing_restriction),
        "CAClearingPostingIsReset" Kind::Flag => Cell::Flag(sub.reset),
        "CAMainTransaction" Kind::Text(4) => Cell::Text(item.transactions().0),
        "CASubTransaction" Kind::Text(4) => Cell::Text(item.transactions().1),
        "CARepetitionGroup" Kind::Text(3) =>
            text_if(item.template || id.repetition > 0, "001", &options.empty_code),
        "CADocumentNumberOfOriginItem" Kind::Padded(12) => number(item.origin),
    },
    navigations: &[],
};

static PLAN: Entity = Entity {
    table: Table::Plans,
    set: "InstallmentPlan",
    key_fields: 1,
    properties: properties! { Row::Plan(id, plan), options;
        "CAInstallmentPlan" Kind::Padded(12) => Cell::Number(id),
        "CompanyCode" Kind::Text(4) => Cell::Text(&plan.company_code),
        "BusinessPartner" Kind::Padded(10) => Cell::Number(plan.account.partner),
        "ContractAccount" Kind::Padded(12) => Cell::Number(plan.account.account),
        "TransactionCurrency" Kind::Text(5) => Cell::Text(plan.currency.code()),
        "CAInstallmentPlanIssueDate" Kind::Date => Cell::Date(plan.issued),
        "CAInstallmentPlanStartDate" Kind::Date => Cell::Date(plan.start),
        "CANumberOfInstallments" Kind::Padded(3) => Cell::Number(plan.installments.into()),
        "CAInstlmntPlanDeactivationDate" Kind::Date => date(plan.deactivated),
        "CAInstlmntPlanDactvtnEntryDate" Kind::Date => date(plan.deactivated),
    },
    navigations: &[],
};

static LOCK: Entity = Entity {
    table: Table::Locks,
    set: "BusinessLock",
    key_fields: 8,
    properties: properties! { Row::Lock(lock), options;
        "CABusinessLockObject" Kind::Text(32) => Cell::Text(&lock.object),
        "CABusinessLockObjectCategory" Kind::Text(2) => Cell::Text(lock.category),
        "CABusinessProcess" Kind::Text(2) => Cell::Text(lock.process),
        "CABusinessLockReason" Kind::Text(1) => code(Some(lock.reason)),
        "CABusinessLockValidFrom" Kind::Date => Cell::Date(lock.from),
        "CABusinessLockValidTo" Kind::Date => Cell::Date(lock.until),
        "BusinessPartner" Kind::Padded(10) => Cell::Number(lock.partner),
        "ContractAccount" Kind::Padded(12) => number(lock.account),
    },
    navigations: &[],
};

pub(super) static SERVICES: [Service; 7] = [
    Service {
        path: "/sap/opu/odata/sap/API_BUSINESS_PARTNER",
        namespace: "API_BUSINESS_PARTNER",
        version: Version::V2,
        entity: &PARTNER,
    },
    Service {
        path: "/sap/opu/odata4/sap/api_contractaccount/srvd_a2x/sap/contractaccount/0001",
        namespace: "com.sap.gateway.srvd_a2x.api_contractaccount.v0001",
        version: Version::V4,
        entity: &ACCOUNT,
    },
    Service {
        path: "/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001",
        namespace: "com.sap.gateway.srvd_a2x.api_cadocumentmanage.v0001",
        version: Version::V4,
        entity: &ITEM,
    },
    Service {
        path: "/sap/opu/odata4/sap/z_installmentplan/srvd_a2x/sap/installmentplan/0001",
        namespace: "com.sap.gateway.srvd_a2x.z_installmentplan.v0001",
        version: Version::V4,
        entity: &PLAN,
    },
    Service {
        path: "/sap/opu/odata4/sap/z_businesslock/srvd_a2x/sap/businesslock/0001",
        namespace: "com.sap.gateway.srvd_a2x.z_businesslock.v0001",
        version: Version::V4,
        entity: &LOCK,
    },
    // Two twins in the other version, so that V4 has something to expand and V2 has amounts.
    Service {
        path: "/sap/opu/odata4/sap/z_businesspartner/srvd_a2x/sap/businesspartner/0001",
        namespace: "com.sap.gateway.srvd_a2x.z_businesspartner.v0001",
        version: Version::V4,
        entity: &PARTNER,
    },
    Service {
        path: "/sap/opu/odata/sap/Z_BPITEM_SRV",
        namespace: "Z_BPITEM_SRV",
        version: Version::V2,
        entity: &ITEM,
    },
];
