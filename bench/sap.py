"""Pages of SAP's services. Only the fields that a rule uses become Python objects."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Generic, TypeVar
from urllib.parse import quote

import msgspec
from job import Job

V4 = "/sap/opu/odata4/sap/"
# With their addresses, twice as many are more than the gateway lets through.
PARTNERS_PER_PAGE = 2500
SERVICES = {
    "A_BusinessPartner": "/sap/opu/odata/sap/API_BUSINESS_PARTNER/",
    "ContractAccountPartner": V4 + "api_contractaccount/srvd_a2x/sap/contractaccount/0001/",
    "BusinessLock": V4 + "z_businesslock/srvd_a2x/sap/businesslock/0001/",
    "BPItem": V4 + "api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/",
}
T = TypeVar("T")


class Partner(msgspec.Struct, gc=False):
    BusinessPartner: str
    BusinessPartnerDeathDate: str | None


class Account(msgspec.Struct, gc=False):
    ContractAccount: str
    BusinessPartner: str
    CAPaymentMethodForIncgPayment: str
    CAAlternativeDunningRecipient: str


class Lock(msgspec.Struct, gc=False):
    CABusinessLockObject: str
    CABusinessLockObjectCategory: str
    CABusinessProcess: str
    CABusinessLockValidFrom: str | None
    CABusinessLockValidTo: str | None
    BusinessPartner: str
    ContractAccount: str


class Item(msgspec.Struct, gc=False):
    """The fields are in the order of the reply, in which msgspec finds them soonest."""

    CADocumentNumber: str
    CARepetitionItemNumber: str
    CABPItemNumber: str
    CASubItemNumber: str
    CompanyCode: str
    BusinessPartner: str
    ContractAccount: str
    CAReferenceDocument: str
    CABPItemText: str
    CAPostingDate: str | None
    CANetDueDate: str | None
    CADeferralDate: str | None
    CAAmountInTransactionCurrency: str
    TransactionCurrency: str
    CAClearingStatus: str
    CAClearingDate: str | None
    CAClearingDocumentNumber: str
    CAClearingReason: str
    CAStatisticalItemCode: str
    CASubstituteDocumentNumber: str
    CASubstituteDocumentCategory: str
    CAItemIsExcludedFromDunning: bool
    CAPaymentMethod: str
    CAGrpgCodeForTransfToCollAgcy: str
    CAIsIncludedInCollectionCase: bool
    CAWorkflowCheckReason: str
    CAClearingRestrictionCode: str
    CAMainTransaction: str
    CASubTransaction: str
    CARepetitionGroup: str
    CADocumentNumberOfOriginItem: str


class Page(msgspec.Struct, Generic[T]):
    value: list[T]
    next: str | None = msgspec.field(default=None, name="@odata.nextLink")


class PartnerPage(msgspec.Struct):
    results: list[Partner]


class PartnerReply(msgspec.Struct):
    d: PartnerPage


class Sap:
    def __init__(self, job: Job, get: Callable[[str], bytes]) -> None:
        """`get` gives the body for a path below SAP's address."""
        self.fields, self.get = job.fields, get

    def pages(self, name: str, page_type: type[Page[T]], condition: str = "") -> Iterator[list[T]]:
        decoder = msgspec.json.Decoder(page_type)
        link: str | None = f"{name}?{self.fields[name]}" + (condition and f"&$filter={quote(condition)}")
        while link:
            page = decoder.decode(self.get(SERVICES[name] + link))
            link = page.next
            yield page.value

    def partners(self) -> Iterator[Partner]:
        name = "A_BusinessPartner"
        for skip in count(0, PARTNERS_PER_PAGE):
            link = f"{name}?{self.fields[name]}&$top={PARTNERS_PER_PAGE}&$skip={skip}"
            page = msgspec.json.decode(self.get(SERVICES[name] + link), type=PartnerReply).d
            if not page.results:
                return
            yield from page.results
