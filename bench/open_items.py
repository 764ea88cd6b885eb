"""`rows.open_items` of models/s4-fica.toml, written by hand for speed. Both peers use it.

It relies on what the sandbox offers: rows come in the order of their keys, numbers have their leading zeros, and
amounts have their currency's digits. Where Duebridge would set a row aside, it stops.
"""

from collections.abc import Iterator
from decimal import Decimal

import msgspec
from dunning import Dunning
from sap import Item, Page, Sap

STATUSES = {"01": "paid", "05": "reversed", "04": "written_off", "14": "written_off"}
KINDS = {"": "receivable", "P": "budget_billing", "Z": "budget_billing"}
KINDS |= {"H": "deposit", "G": "fee", "I": "interest"}
# The currencies of the sandbox that do not have two digits.
ZEROS = {"JPY": "0", "KWD": "0.000"}


class Row(msgspec.Struct, gc=False):
    id: str
    debtor_id: str
    contract_account_id: str | None
    company_code: str
    reference: str | None
    text: str | None
    posting_date: str | None
    due_date: str | None
    deferred_until: str | None
    currency: str
    amount: str
    open_amount: str
    status: str
    installment_plan_id: str | None
    dunning_blocked: bool
    dunning_block_reasons: list[str]
    main_transaction: str | None
    sub_transaction: str | None
    kind: str


def total(subs: list[Item], currency: str) -> str:
    if any(sub.TransactionCurrency != currency for sub in subs):
        raise SystemExit(f"document {subs[0].CADocumentNumber} mixes currencies")
    return str(sum(Decimal(sub.CAAmountInTransactionCurrency) for sub in subs))


def row(group: list[Item], dunning: Dunning) -> Row:
    """The row for the sub-items of one receivable."""
    lead = last = group[0]
    currency = lead.TransactionCurrency
    if len(group) == 1:
        amount = owed = lead.CAAmountInTransactionCurrency
        open_subs = [] if lead.CAClearingStatus else group
    else:
        open_subs = [sub for sub in group if not sub.CAClearingStatus]
        amount, owed = total(group, currency), total(open_subs, currency)
        lead = open_subs[0] if open_subs else lead
        last = max(reversed(group), key=lambda sub: (sub.CAClearingDate or "", sub.CAClearingDocumentNumber))
    repetition = lead.CARepetitionItemNumber.lstrip("0")
    if not (currency and lead.BusinessPartner) or (not repetition and lead.CARepetitionGroup.strip("0")):
        raise SystemExit(f"document {lead.CADocumentNumber} is incomplete, or the template of a repetition")

    key = lead.ContractAccount, lead.BusinessPartner
    holder = dunning.holders.get(key) or dunning.add_holder(*key)
    deferred = plan = None
    if open_subs:
        for sub in open_subs:
            if sub.CADeferralDate:
                deferred = max(deferred or "", sub.CADeferralDate)
            if sub.CASubstituteDocumentCategory == "R":
                plan = plan or sub.CASubstituteDocumentNumber.lstrip("0")
        status = "open" if plan is None else "in_installment_plan"
        if owed[0] != "-" and owed.strip("0."):
            reasons = dunning.reasons(holder, open_subs, owed)
        else:
            reasons = ["excluded"] if any(sub.CAItemIsExcludedFromDunning for sub in open_subs) else []
    else:
        owed, status = ZEROS.get(currency, "0.00"), STATUSES.get(last.CAClearingReason, "cleared")
        reasons = ["excluded"] if lead.CAItemIsExcludedFromDunning else []
    return Row(
        f"{lead.CADocumentNumber.lstrip('0')}-{repetition or '0'}-{lead.CABPItemNumber.lstrip('0')}",
        holder.debtor_id,
        holder.contract_account_id,
        lead.CompanyCode,
        lead.CAReferenceDocument or None,
        lead.CABPItemText or None,
        lead.CAPostingDate,
        lead.CANetDueDate,
        deferred,
        currency,
        amount,
        owed,
        status,
        plan or None,
        bool(reasons),
        reasons,
        lead.CAMainTransaction or None,
        lead.CASubTransaction or None,
        "credit" if amount[0] == "-" else KINDS.get(lead.CAStatisticalItemCode, "statistical"),
    )


def batches(sap: Sap, today: str) -> Iterator[list[Row]]:
    """The rows of each page. Its last receivable may go on in the next page, and so waits for that."""
    dunning = Dunning(sap, today)
    group: list[Item] = []
    for page in sap.pages("BPItem", Page[Item]):
        rows = []
        for item in page:
            if item.CAStatisticalItemCode:
                if item.CAStatisticalItemCode in ("R", "S"):
                    continue
            elif item.CADocumentNumberOfOriginItem.strip("0") and (
                item.CAClearingStatus or item.CAAmountInTransactionCurrency[0] == "-"
            ):
                continue
            if not group or (
                item.CADocumentNumber == group[0].CADocumentNumber
                and item.CARepetitionItemNumber == group[0].CARepetitionItemNumber
                and item.CABPItemNumber == group[0].CABPItemNumber
            ):
                group.append(item)
            else:
                rows.append(row(group, dunning))
                group = [item]
        if rows:
            yield rows
    if group:
        yield [row(group, dunning)]
