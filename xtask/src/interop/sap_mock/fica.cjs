// @ts-check
// Made-up FI-CA services and rows for the partner numbers of SAP's samples.
"use strict";

/** @typedef {Record<string, string | number | boolean | null>} Row */

/**
 * A V4 service with one entity set. Each field has the type of its default, and null stands for a date.
 * @param {string} name
 * @param {string} set
 * @param {number} keyLength how many of the first fields are the key
 * @param {Row} defaults
 * @param {Row[]} rows
 * @returns {{urlPath: string, metadata: string, sets: Record<string, Row[]>}}
 */
function service(name, set, keyLength, defaults, rows) {
  /** @type {Record<string, string>} */
  const types = { string: "String", number: "Decimal", boolean: "Boolean", object: "Date" };
  const names = Object.keys(defaults);
  const key = names.slice(0, keyLength).map((field) => `<PropertyRef Name="${field}"/>`);
  const properties = names.map((field) => `<Property Name="${field}" Type="Edm.${types[typeof defaults[field]]}"/>`);
  const metadata = `<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>
<Schema Namespace="fica" xmlns="http://docs.oasis-open.org/odata/ns/edm">
<EntityType Name="Row"><Key>${key.join("")}</Key>${properties.join("")}</EntityType>
<EntityContainer Name="Container"><EntitySet Name="${set}" EntityType="fica.Row"/></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>`;
  const urlPath = `/sap/opu/odata4/sap/${name}/srvd_a2x/sap/${name.split("_")[1]}/0001`;
  // Backwards, so that only $orderby puts them in order.
  return { urlPath, metadata, sets: { [set]: rows.map((row) => ({ ...defaults, ...row })).toReversed() } };
}

/** @type {(number: number) => string} */
const padded = (number) => String(number).padStart(12, "0");

/** @type {(partner: number, account: number) => Row} */
const owner = (partner, account) => ({ BusinessPartner: padded(partner).slice(2), ContractAccount: padded(account) });

/** @type {(document: number, item: number, sub: number, amount: number, ...more: Row[]) => Row} */
const item = (document, position, sub, amount, ...more) =>
  Object.assign(
    {
      CADocumentNumber: padded(document),
      CABPItemNumber: `000${position}`,
      CASubItemNumber: `00${sub}`,
      CAAmountInTransactionCurrency: amount,
      CAPostingDate: "2024-01-15",
      CANetDueDate: "2024-01-29",
    },
    ...more,
  );

/** @type {(reason: string, document: number) => Row} */
const cleared = (reason, document) => ({
  CAClearingStatus: "9",
  CAClearingReason: reason,
  CAClearingDocumentNumber: padded(document),
  CAClearingDate: "2024-02-01",
});

const [first, second, third, elsewhere] = [owner(1003764, 21), owner(1003765, 22), owner(1003766, 23), owner(1003767, 24)];
const installment = { CAStatisticalItemCode: "R" };

const accounts = service(
  "api_contractaccount",
  "ContractAccountPartner",
  2,
  {
    ContractAccount: "",
    BusinessPartner: "",
    ContractAccountName: "Strom",
    CAStandardCompanyCode: "1000",
    CAPaymentMethodForIncgPayment: "",
    CAAlternativeDunningRecipient: "",
    CreationDate: null,
    LastChangeDate: null,
  },
  [first, second, third, { ...elsewhere, CAStandardCompanyCode: "2000" }].map((row) => ({ ...row, CreationDate: "2023-05-02" })),
);

const items = service(
  "api_cadocumentmanage",
  "BPItem",
  4,
  {
    CADocumentNumber: "",
    CARepetitionItemNumber: "000",
    CABPItemNumber: "",
    CASubItemNumber: "",
    CompanyCode: "1000",
    BusinessPartner: "",
    ContractAccount: "",
    CAReferenceDocument: "",
    CABPItemText: "",
    CAPostingDate: null,
    CANetDueDate: null,
    CADeferralDate: null,
    CAAmountInTransactionCurrency: 0,
    TransactionCurrency: "EUR",
    CAClearingStatus: "",
    CAClearingDate: null,
    CAClearingDocumentNumber: "",
    CAClearingReason: "",
    CAStatisticalItemCode: "",
    CASubstituteDocumentNumber: "",
    CASubstituteDocumentCategory: "",
    CAItemIsExcludedFromDunning: false,
    CAMainTransaction: "0100",
    CASubTransaction: "0002",
    CARepetitionGroup: "000",
    CADocumentNumberOfOriginItem: "",
    CAPaymentMethod: "",
    CAClearingRestrictionCode: "",
    CAWorkflowCheckReason: "",
    CAGrpgCodeForTransfToCollAgcy: "000",
    CAIsIncludedInCollectionCase: false,
  },
  [
    item(101, 1, 0, 70, first, { CAReferenceDocument: "R-2024-1", CABPItemText: "Abschlag März" }),
    item(101, 1, 1, 30, first, cleared("01", 901)),
    item(102, 1, 0, 10.1, second, cleared("01", 902)),
    item(102, 1, 1, 20.2, second, cleared("01", 903)),
    item(102, 2, 0, -0.1, second),
    item(102, 3, 0, 5, second, cleared("04", 904)),
    item(103, 1, 0, 90, third, { CASubstituteDocumentNumber: padded(501), CASubstituteDocumentCategory: "R" }),
    item(104, 1, 0, 200, elsewhere, { CompanyCode: "2000" }),
    item(501, 1, 0, 45, third, installment, { CANetDueDate: "2024-03-01" }),
    item(501, 2, 0, 45, third, installment, { CANetDueDate: "2024-04-01" }),
  ],
);

const plans = service(
  "z_installmentplan",
  "InstallmentPlan",
  1,
  {
    CAInstallmentPlan: padded(501),
    CompanyCode: "1000",
    ...third,
    TransactionCurrency: "EUR",
    CANumberOfInstallments: "002",
    CAInstallmentPlanStartDate: null,
    CAInstallmentPlanIssueDate: null,
    CAInstlmntPlanDeactivationDate: null,
    CAInstlmntPlanDactvtnEntryDate: null,
  },
  [{ CAInstallmentPlanStartDate: "2024-03-01", CAInstallmentPlanIssueDate: "2024-02-20" }],
);

const locks = service(
  "z_businesslock",
  "BusinessLock",
  8,
  {
    CABusinessLockObject: "",
    CABusinessLockObjectCategory: "06",
    CABusinessProcess: "01",
    CABusinessLockReason: "A",
    CABusinessLockValidFrom: null,
    CABusinessLockValidTo: null,
    ...first,
  },
  [
    { CABusinessLockObject: `${padded(101)}0000001000`, CABusinessLockObjectCategory: "02" },
    { CABusinessLockObject: padded(23), ...third, CABusinessLockValidTo: "2024-12-31" },
    { CABusinessLockObject: padded(23), ...third, CABusinessProcess: "09" },
  ].map((row) => ({ CABusinessLockValidFrom: "0001-01-01", CABusinessLockValidTo: "9999-12-31", ...row })),
);

module.exports = { services: [accounts, items, plans, locks], items: items.sets.BPItem };
