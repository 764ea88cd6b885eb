//! The collector against SAP's own OData mock server, and the reader against SAP's published files.

use anyhow::{Context, Result};

use crate::process::{Service, command};
use crate::{tools, workspace};

const MOCK_SERVER: &str = "@sap-ux/fe-mockserver-core@1.7.16";

/// The files under `sap/` in the public data, and the GitHub repositories that publish them.
const PUBLIC_FILES: [(&str, &str); 5] = [
    ("O2C_FICA_BPLINEITEMS_SRV.metadata.xml", "SAP/open-ux-odata"),
    ("API_BUSINESS_PARTNER.edmx", "SAP-samples/cloud-cap-samples-java"),
    ("A_BusinessPartner_v2_sample.json", "SAP/cloud-s4-sdk-book (its partners, wrapped as a V2 reply)"),
    ("gateway_v4_travel_metadata.xml", "SAP/open-ux-tools"),
    ("gateway_v2_error_inner_object.json", "SAP/open-ux-tools"),
];

pub fn run() -> Result<()> {
    let public = workspace::public_files("sap", &PUBLIC_FILES);
    let modules = tools::npm("sap-mock", &[MOCK_SERVER])?;
    let scratch = tempfile::tempdir()?;
    let mut node = command(tools::find("node").context("install Node.js 20 or newer")?);
    node.arg(workspace::root().join("xtask/src/interop/sap_mock/serve.cjs"));
    let mut server = Service::start(node.arg(scratch.path()).args(&public).env("NODE_PATH", modules))?;
    let url = server.wait_for_line(|line| line.strip_prefix("listening on ").map(str::to_owned))?;

    let test = |filter| {
        workspace::ignored_tests(filter, &[("DUEBRIDGE_TEST_SAP_URL", &url)])
            .inspect_err(|_| eprintln!("{}", server.log()))
    };
    test("sap_mock::own_data::")?;
    public?;
    test("sap_mock::real_partners::")?;
    test("sap_mock::line_items::")?;
    test("sap_files::")
}
