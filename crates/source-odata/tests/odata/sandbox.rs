//! Against the sandbox's strict OData front, over real sockets.

use std::sync::Arc;

use duebridge_clock::SystemClock;
use duebridge_config::{Retry, Sap};
use duebridge_http_client::{HttpTransport, Limits};
use duebridge_sandbox::{Links, Login, Paging, Sandbox, Server, Shape, Utility};
use duebridge_secrets::SapSecret;
use duebridge_source_odata::{Client, Cursor, EntityQuery, Field, Kind, Version};

use crate::rig::{nested, text, things};
use crate::service::MODES;

fn sources() -> [EntityQuery; 2] {
    let usage = nested("to_AddressUsage", vec![Field::new("ValidityEndDate", Kind::Date)]);
    let partner =
        vec![text("BusinessPartner"), nested("to_BusinessPartnerAddress", vec![text("CityName"), usage])];
    let item = ["CADocumentNumber", "CARepetitionItemNumber", "CABPItemNumber", "CASubItemNumber"].map(text);
    [
        EntityQuery {
            service: "/sap/opu/odata/sap/API_BUSINESS_PARTNER".into(),
            set: "A_BusinessPartner".into(),
            ..things(Version::V2, partner)
        },
        EntityQuery {
            service: "/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001".into(),
            set: "BPItem".into(),
            key: vec![0, 1, 2, 3],
            group: 1,
            ..things(Version::V4, item.into())
        },
    ]
}

fn connect(server: &Server) -> Client {
    let sap = Sap { base_url: server.sap_url(), client: Some("100".into()), ..Sap::default() };
    let secret = SapSecret::parse("sap", &server.sap_secret().to_string()).unwrap();
    let transport = Arc::new(HttpTransport::new(&secret.tls, Limits::DATA));
    Client::new(&sap, &Retry::default(), secret, transport, Arc::new(SystemClock)).unwrap()
}

fn keys(server: &Server, source: &EntityQuery) -> Vec<String> {
    let (client, mut keys, mut position) = (connect(server), Vec::new(), Some(Cursor::default()));
    while let Some(cursor) = position {
        let page = client.page(source, None, &cursor).unwrap();
        keys.extend(
            page.rows().map(|row| source.key.iter().map(|&at| row.text(at).unwrap()).collect::<String>()),
        );
        position = page.next;
    }
    keys
}

#[test]
fn every_way_to_page_and_log_on_reads_the_same_rows() {
    for source in sources() {
        let utility = Utility::seeded(&Shape::new(1, jiff::civil::date(2026, 3, 2), 120));
        let server = Server::start(Sandbox::new(utility)).unwrap();
        server.lock().sap.options.client = Some("100".into());
        assert_eq!(connect(&server).metadata(&source).unwrap().problems(&source), []);
        let all = keys(&server, &source);
        assert!(all.len() > 10, "{}", all.len());
        server.lock().sap.options.page_cap = 7;
        for (links, login, paging, modes) in [
            (Links::None, Login::None, Paging::Full, &MODES[..]),
            (Links::BackEnd, Login::Basic, Paging::Full, &MODES[..]),
            (Links::Relative, Login::OAuth, Paging::NoKeyset, &MODES[1..]),
        ] {
            let mut sandbox = server.lock();
            let options = &mut sandbox.sap.options;
            (options.links, options.login, options.paging) = (links, login, paging);
            drop(sandbox);
            for &paging in modes {
                assert_eq!(
                    keys(&server, &EntityQuery { paging, ..source.clone() }),
                    all,
                    "{links:?} {paging:?}"
                );
            }
        }
    }
}
