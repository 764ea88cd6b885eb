"""When SAP would not dun: `blocking.dunning` of models/s4-fica.toml, written by hand."""

from collections import defaultdict
from datetime import date
from decimal import Decimal

import msgspec
from sap import Account, Item, Lock, Page, Sap

DUNNING, PAYMENTS = "01", ("02", "10")
ITEM_LOCK, ACCOUNT_LOCK = "02", "06"
SUBSTITUTES = {"R": "installment_plan", "P": "promise_to_pay", "S": "collective_bill"}
NOT_YET_PAYABLE = frozenset("3678CP")


class Holder(msgspec.Struct, gc=False):
    """What all the items of one partner on one account have in common."""

    debtor_id: str
    contract_account_id: str | None
    reasons: list[str]
    pays_by_debit: bool
    has_payment_lock: bool
    credits: dict[str, Decimal] | None


class Dunning:
    """Reads all that can block an item beforehand, so that the items can pass through page by page."""

    def __init__(self, sap: Sap, today: str) -> None:
        self.today = today
        self.holders: dict[tuple[str, str], Holder] = {}
        self.accounts = {
            (account.ContractAccount, account.BusinessPartner): account
            for page in sap.pages("ContractAccountPartner", Page[Account])
            for account in page
        }
        # OData V2 writes a date as /Date(1641254400000)/.
        today_millis = (date.fromisoformat(today) - date(1970, 1, 1)).days * 86_400_000
        self.has_died = {
            partner.BusinessPartner: (died := partner.BusinessPartnerDeathDate) is not None
            and int(died[6:-2]) <= today_millis
            for partner in sap.partners()
        }
        self.document_locks: defaultdict[str, list[Lock]] = defaultdict(list)
        self.account_locks: defaultdict[str, list[Lock]] = defaultdict(list)
        self.partner_locks: defaultdict[str, list[Lock]] = defaultdict(list)
        processes = " or ".join(f"CABusinessProcess eq '{process}'" for process in (DUNNING, *PAYMENTS))
        for locks in sap.pages("BusinessLock", Page[Lock], processes):
            for lock in locks:
                self.add_lock(lock)
        self.credits: defaultdict[str, dict[str, Decimal]] = defaultdict(dict)
        open_credits = "CAAmountInTransactionCurrency lt 0 and CAClearingStatus eq ''"
        for items in sap.pages("BPItem", Page[Item], open_credits):
            for item in items:
                self.add_credit(item)

    def add_lock(self, lock: Lock) -> None:
        today = self.today
        if not (lock.CABusinessLockValidFrom or today) <= today <= (lock.CABusinessLockValidTo or today):
            return
        if lock.CABusinessLockObjectCategory == ITEM_LOCK:
            name = lock.CABusinessLockObject
            self.document_locks[name[:12]].append(lock)
            if len(name) >= 22 or (name.startswith("0") and len(name) >= 12):
                return
        if lock.ContractAccount.strip("0"):
            self.account_locks[lock.ContractAccount].append(lock)
        else:
            self.partner_locks[lock.BusinessPartner].append(lock)

    def add_credit(self, item: Item) -> None:
        code = item.CAStatisticalItemCode
        is_follow_on = not code and item.CADocumentNumberOfOriginItem.strip("0")
        if item.CAClearingRestrictionCode or code in ("R", "S") or is_follow_on:
            return
        sums, currency = self.credits[item.ContractAccount], item.TransactionCurrency
        sums[currency] = sums.get(currency, 0) - Decimal(item.CAAmountInTransactionCurrency)

    def add_holder(self, account_key: str, partner_key: str) -> Holder:
        number, partner = account_key.lstrip("0"), partner_key.lstrip("0")
        account, has_died = self.accounts.get((account_key, partner_key)), self.has_died.get(partner)
        reasons, has_payment_lock = set(), False
        for lock in self.account_locks.get(account_key, ()):
            if lock.CABusinessProcess == DUNNING:
                reasons.add("lock")
            elif lock.CABusinessLockObjectCategory == ACCOUNT_LOCK:
                has_payment_lock |= lock.BusinessPartner.lstrip("0") in (partner, "")
        for lock in self.partner_locks.get(partner_key, ()):
            if lock.CABusinessProcess == DUNNING:
                reasons.add("lock")
            else:
                has_payment_lock |= lock.CABusinessLockObjectCategory != ITEM_LOCK
        if account and account.CAAlternativeDunningRecipient.strip("0"):
            reasons.add("other_recipient")
        if has_died:
            reasons.add("deceased")
        if has_died is None or (number and not account):
            reasons.add("unknown")
        holder = self.holders[account_key, partner_key] = Holder(
            partner,
            f"{number}-{partner}" if number else None,
            sorted(reasons),
            bool(account and account.CAPaymentMethodForIncgPayment),
            has_payment_lock,
            self.credits.get(account_key) if number else None,
        )
        return holder

    def reasons(self, holder: Holder, open_subs: list[Item], owed: str) -> list[str]:
        """For a receivable on which something is owed."""
        found = []
        for sub in open_subs:
            is_debited = (holder.pays_by_debit or sub.CAPaymentMethod) and not holder.has_payment_lock
            if sub.CADocumentNumber in self.document_locks:
                position = sub.CARepetitionItemNumber + sub.CABPItemNumber + sub.CASubItemNumber
                for lock in self.document_locks[sub.CADocumentNumber]:
                    named = lock.CABusinessLockObject[12:22]
                    if lock.CABusinessProcess != DUNNING:
                        is_debited = is_debited and named != position
                    elif named == position or len(named) < 10:
                        found.append("lock")
            if is_debited:
                found.append("direct_debit")
            if sub.CAItemIsExcludedFromDunning:
                found.append("excluded")
            if sub.CADeferralDate and sub.CADeferralDate >= self.today:
                found.append("deferred")
            if sub.CASubstituteDocumentCategory in SUBSTITUTES:
                found.append(SUBSTITUTES[sub.CASubstituteDocumentCategory])
            if sub.CAIsIncludedInCollectionCase or sub.CAGrpgCodeForTransfToCollAgcy.strip("0"):
                found.append("in_collection")
            if sub.CAWorkflowCheckReason:
                found.append("under_review")
            if sub.CAClearingRestrictionCode in NOT_YET_PAYABLE:
                found.append("not_yet_payable")
        if holder.credits and holder.credits.get(open_subs[0].TransactionCurrency, 0) >= Decimal(owed):
            found.append("unapplied_credit")
        return sorted({*found, *holder.reasons}) if found else holder.reasons
