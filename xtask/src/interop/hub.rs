//! The hub against schemathesis, and against IDocs that others have published. Two hubs on one database are
//! part of the `postgres` suite.

use anyhow::Result;

use super::schemathesis;
use crate::hub::{Hub, TOKEN};
use crate::workspace;

/// Generated names would meet nothing but 404.
const KNOWN: &str = r#"[parameters]
"path.pool" = "customers"
"path.feed" = "erp"
"path.raw_type" = "customer_row"
"path.type" = "customer"
"path.key" = "1"
"path.id" = 1
"#;

pub fn api() -> Result<()> {
    let hub = Hub::start(&workspace::binary()?)?;
    hub.load(
        "customer,name,postal_code,city,country\n1,Held,,,\n2,Sent,12345,Musterstadt,DE\n,Set aside,,,\n",
    )?;
    schemathesis::run(&hub.url, TOKEN, ".", KNOWN).inspect_err(|_| println!("{}", hub.service.log()))
}

pub fn public_idocs() -> Result<()> {
    let materials = "SAP-samples/digital-manufacturing-extension-samples";
    let files = [
        ("R1CH01007_RAW_MAT_IDOC.xml", materials),
        ("S1SP02677_FINISHED_MAT_IDOC.xml", materials),
        ("DELVRY03_Avon.xml", "ballerina-platform/module-ballerinax-sap.jco"),
    ];
    workspace::public_files("idoc", &files)?;
    workspace::ignored_tests("public_idocs", &[])
}
