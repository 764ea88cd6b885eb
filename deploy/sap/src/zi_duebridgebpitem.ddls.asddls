// The logical view gives a row for each month of budget billing and for each installment,
// where the table and the physical view hold one template for all of them.
@EndUserText.label: 'Items with their repetitions'
@AccessControl.authorizationCheck: #CHECK
@Metadata.ignorePropagatedAnnotations: true
define view entity ZI_DuebridgeBPItem
  as select from I_CADocumentBPItemLogical
{
  key CADocumentNumber,
  key CARepetitionItemNumber,
  key CABPItemNumber,
  key CASubItemNumber,
      CompanyCode,
      BusinessPartner,
      ContractAccount,
      CAReferenceDocument,
      CABPItemText,
      CAPostingDate,
      CANetDueDate,
      CADeferralDate,
      @Semantics.amount.currencyCode: 'TransactionCurrency'
      CAAmountInTransactionCurrency,
      TransactionCurrency,
      CAClearingStatus,
      CAClearingDate,
      CAClearingDocumentNumber,
      CAClearingReason,
      CAClearingRestrictionCode,
      CAClearingPostingIsReset,
      CAStatisticalItemCode,
      CAMainTransaction,
      CASubTransaction,
      CARepetitionGroup,
      CADocumentNumberOfOriginItem,
      CASubstituteDocumentNumber,
      CASubstituteDocumentCategory,
      CAItemIsExcludedFromDunning,
      CAPaymentMethod,
      CAGrpgCodeForTransfToCollAgcy,
      CAIsIncludedInCollectionCase,
      CAWorkflowCheckReason
}
