//! `check` against `$metadata` that SAP has published.

use std::path::PathBuf;
use std::sync::Arc;

use duebridge_collector::Host;
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_secrets::SapSecret;
use duebridge_source_odata::Client;
use serde_json::json;

use super::give;
use crate::world::World;

/// A service with this `$metadata` and no rows.
struct Published(Vec<u8>);

impl Transport for Published {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let rows =
            if request.url.contains("/odata4/") { r#"{"value":[]}"# } else { r#"{"d":{"results":[]}}"# };
        let body = if request.url.contains("metadata") { self.0.clone() } else { rows.into() };
        Ok(Response::new(200, Vec::new(), body))
    }
}

fn check(file: &str, variant: &str) -> (u8, String) {
    let folder =
        PathBuf::from(std::env::var_os("DUEBRIDGE_PUBLIC_DATA").expect("DUEBRIDGE_PUBLIC_DATA is not set"));
    let wire = Arc::new(Published(std::fs::read(folder.join("sap").join(file)).unwrap()));
    let mut world = World::empty();
    (world.config.variant, world.variant) = ("ours.toml".into(), Some(variant.into()));
    world.config.objects = vec!["debtors".into()];
    let secret = SapSecret::parse("sap", r#"{"api_key": "any-key-will-do"}"#).unwrap();
    let sap = Client::new(&world.config.sap, &world.config.retry, secret, wire, world.clock.clone()).unwrap();
    give(&Host { sap: Some(Arc::new(sap)), ..world.host() }, json!({"command": "check"}), false).unwrap()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_bundled_variant_fits_the_real_partner_service_and_a_misspelt_field_does_not() {
    let variant = "extends = 's4-fica'\nrows.debtors.reads = ['partner']\nraw.partner.only_with = false\n";
    let (status, out) = check("API_BUSINESS_PARTNER.edmx", variant);
    assert!(status == 0 && out.contains("ok      SAP A_BusinessPartner"), "{out}");
    let (status, out) =
        check("API_BUSINESS_PARTNER.edmx", &format!("{variant}raw.partner.fields.LastNam = 'text'"));
    assert!(status == 1 && out.contains("Did you mean `LastName`?"), "{out}");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_real_v4_service_passes_until_a_field_has_the_wrong_type() {
    let variant = r#"
        format = 1
        raw.travel.odata = { version = 4, service = "/sap/opu/odata4/travel", set = "Travel", key = ["TravelUUID", "IsActiveEntity"], paging = "skip", delta = ["BeginDate"] }
        raw.travel.fields = { TravelUUID = "text", IsActiveEntity = "boolean", BeginDate = "date", BookingFee = "decimal" }
        items.travel = { key = ["number"], from.travel = { key = ["TravelUUID"], copy = true } }
        rows.debtors = { from = "travel", source = "travel", id = "number", fields.fee = "BookingFee" }"#;
    let (status, out) = check("gateway_v4_travel_metadata.xml", variant);
    assert!(status == 0 && out.contains("ok      SAP Travel"), "{out}");
    let (status, out) = check("gateway_v4_travel_metadata.xml", &variant.replace("\"decimal\"", "\"date\""));
    assert!(status == 1 && out.contains("Travel/BookingFee` is Edm.Decimal"), "{out}");
}
