// This view has no access control on purpose. A lock that the user cannot see counts as lifted,
// and its debtor would be dunned. Only users who may start the service can read it.
@EndUserText.label: 'Dunning and payment locks'
@AccessControl.authorizationCheck: #NOT_REQUIRED
@Metadata.ignorePropagatedAnnotations: true
define view entity ZI_DuebridgeBusinessLock
  as select from I_CABusinessLock
{
  key CABusinessLockObject,
  key CABusinessLockObjectCategory,
  key CABusinessProcess,
  key CABusinessLockReason,
  key CABusinessLockValidFrom,
  key CABusinessLockValidTo,
  key BusinessPartner,
  key ContractAccount
}
where
     CABusinessProcess = '01' // dunning
  or CABusinessProcess = '02' // incoming payments
  or CABusinessProcess = '10' // an item's payments
