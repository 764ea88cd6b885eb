<?xml version="1.0" encoding="utf-8"?>
<abapGit version="v1.0.0" serializer="LCL_OBJECT_DCLS" serializer_version="v1.0.0">
 <asx:abap xmlns:asx="http://www.sap.com/abapxml" version="1.0">
  <asx:values>
   <DCLS>
    <DCLNAME>ZI_DUEBRIDGEBPITEM</DCLNAME>
    <DDLANGUAGE>E</DDLANGUAGE>
    <DDTEXT>Items with their repetitions</DDTEXT>
   </DCLS>
  </asx:values>
 </asx:abap>
</abapGit>
