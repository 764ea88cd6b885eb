<?xml version="1.0" encoding="utf-8"?>
<abapGit version="v1.0.0" serializer="LCL_OBJECT_SRVD" serializer_version="v1.0.0">
 <asx:abap xmlns:asx="http://www.sap.com/abapxml" version="1.0">
  <asx:values>
   <SRVD>
    <NAME>Z_BUSINESSLOCK</NAME>
    <TYPE>SRVD/SRV</TYPE>
    <DESCRIPTION>Dunning and payment locks</DESCRIPTION>
    <LANGUAGE>EN</LANGUAGE>
    <MASTER_LANGUAGE>EN</MASTER_LANGUAGE>
    <SRVD_SOURCE_TYPE>S</SRVD_SOURCE_TYPE>
   </SRVD>
  </asx:values>
 </asx:abap>
</abapGit>
