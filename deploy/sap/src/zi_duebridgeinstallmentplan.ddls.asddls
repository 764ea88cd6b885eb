// If your release has CAInstlmntPlanDactvtnEntryDay, write the last field as
// CAInstlmntPlanDactvtnEntryDay as CAInstlmntPlanDactvtnEntryDate.
@EndUserText.label: 'Installment plans'
@AccessControl.authorizationCheck: #CHECK
@Metadata.ignorePropagatedAnnotations: true
define view entity ZI_DuebridgeInstallmentPlan
  as select from I_CAInstallmentPlanHeader
{
  key CAInstallmentPlan,
      CompanyCode,
      BusinessPartner,
      ContractAccount,
      TransactionCurrency,
      CAInstallmentPlanIssueDate,
      CAInstallmentPlanStartDate,
      CANumberOfInstallments,
      CAInstlmntPlanDeactivationDate,
      CAInstlmntPlanDactvtnEntryDate
}
