use duebridge_model::TypeId;
use duebridge_model::{Model, Paging};

use crate::duebridge;

const VARIANT: &str = r#"extends = "s4-fica" # Stadtwerke Süd
constants.payment_reasons = ["01", "08"]
rows.debtors.fields.branch = "'Süd'"
"#;

const METADATA: &str = r#"<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx">
<edmx:DataServices><Schema Namespace="z" xmlns="http://docs.oasis-open.org/odata/ns/edm">
<EntityType Name="Lock"><Key><PropertyRef Name="ID"/><PropertyRef Name="CALockNumber"/></Key>
  <Property Name="ID" Type="Edm.Guid"/><Property Name="CALockNumber" Type="Edm.Int32"/>
  <Property Name="CompanyCode" Type="Edm.String"/><Property Name="LastChangeDate" Type="Edm.Date"/>
  <Property Name="Gebühr" Type="Edm.Decimal"/><Property Name="null" Type="Edm.Boolean"/>
  <Property Name="Scan" Type="Edm.Binary"/><NavigationProperty Name="_Note" Type="Collection(z.Note)"/></EntityType>
<EntityType Name="Note"><Key><PropertyRef Name="Text"/></Key><Property Name="Text" Type="Edm.String"/></EntityType>
<EntityContainer Name="c"><EntitySet Name="DunningLock" EntityType="z.Lock"/><EntitySet Name="Note" EntityType="z.Note"/>
</EntityContainer></Schema></edmx:DataServices></edmx:Edmx>"#;

/// Runs `duebridge model` beside `file`, and gives its exit code and all its output.
fn model(arguments: &str, file: impl AsRef<[u8]>) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), file).unwrap();
    let output = duebridge().current_dir(&folder).arg("model").args(arguments.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_ends((code, output): (i32, String), expected: i32, part: &str) {
    assert!(code == expected && output.contains(part), "exit code {code}:\n{output}");
}

#[test]
fn check_passes_a_good_file_and_points_into_a_bad_one() {
    assert_ends(model("check file", VARIANT), 0, "file is valid. Its rows: debtors, contract_accounts");
    assert_ends(model("check file", VARIANT.replace("'Süd'", "nummer")), 2, "file:3:31");
    assert_ends(model("check s4fica", ""), 2, "a bundled model: s4-fica, customer-master");
    assert_ends(model("check file", vec![b'#'; 4 << 20]), 2, "is it the right file?");
}

#[test]
fn a_model_shows_the_same_however_it_was_saved() {
    let clean = model("show file", VARIANT);
    assert_ends(clean.clone(), 0, "'Süd'");
    assert!(clean.1.contains("[raw.item.odata]") && !clean.1.contains("extends"));
    let windows = format!("\u{feff}{}", VARIANT.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        VARIANT.chars().map(|latin| latin as u8).collect(),
    ] {
        assert_eq!(model("show file", bytes), clean);
    }
}

#[test]
fn test_shows_how_a_variant_differs_from_the_bundled_examples() {
    assert_ends(model("test s4-fica", ""), 0, " passed, 0 failed");
    let (code, output) = model("test file --examples s4-fica", VARIANT);
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_ends((code, words), 1, r#"open_items 4711-0-5, status - expected "cleared" + got "paid""#);
    assert!(
        output.contains("FAILED  Cleared does not mean paid (s4-fica:") && output.ends_with(", 1 failed\n")
    );
}

#[test]
fn examples_run_from_a_file_of_their_own_and_none_is_no_success() {
    let (_, examples) = model("show customer-master --examples", "");
    assert_ends(model("test customer-master --examples file", examples), 0, " passed, 0 failed");
    assert_ends(model("test file", VARIANT), 2, "file has no [[examples]]");
    assert_ends(model("test s4-fica --examples file", ""), 2, "file has no [[examples]]");
}

#[test]
fn a_draft_compiles_whatever_the_service_calls_its_fields() {
    let (code, text) = model("draft file --set DunningLock --expand _Note --service /z/locks", METADATA);
    assert_ends((code, text.clone()), 0, "# Scan is left out");
    let draft = Model::compile("draft", &text).unwrap();
    let (raw, odata) = (&draft.raws[TypeId::at(0)], draft.raws[TypeId::at(0)].odata.clone().unwrap());
    let sources: Vec<&str> = raw.fields.iter().map(|field| &*field.from).collect();
    assert_eq!(sources, ["ID", "CALockNumber", "CompanyCode", "LastChangeDate", "Gebühr", "null", "_Note"]);
    assert_eq!((odata.version, &*odata.service, odata.paging), (4, "/z/locks", Paging::Skip));
    assert_eq!((odata.key, odata.delta, odata.company_code), (vec![0, 1], vec![3], Some(2)));
    let columns: Vec<String> =
        draft.rows[TypeId::at(0)].columns().map(|(name, kind)| format!("{name} {kind}")).collect();
    assert_eq!((&*columns[1], &*columns[5]), ("ca_lock_number integer", "null_2 boolean"));
}

#[test]
fn draft_says_what_there_is_to_choose_from() {
    assert_ends(model("draft file", METADATA), 2, "--set:\n  DunningLock\n  Note");
    assert_ends(model("draft file --set DuningLock", METADATA), 2, "did you mean `DunningLock`?");
    assert_ends(model("draft file --set DunningLock --expand Note", METADATA), 2, "_Note");
    assert_ends(model("draft file", "<html>Log on</html>"), 2, "no OData metadata");
}

#[test]
fn a_complex_property_is_drafted_as_a_record() {
    let metadata = r#"<Edmx Version="4.0"><DataServices><Schema Namespace="z">
        <ComplexType Name="Box"><Property Name="Width" Type="Edm.Int32"/><Property Name="Inner" Type="z.Box"/></ComplexType>
        <EntityType Name="Parcel"><Key><PropertyRef Name="ID"/></Key>
          <Property Name="ID" Type="Edm.String"/><Property Name="Size" Type="z.Box"/></EntityType>
        <EntityContainer Name="C"><EntitySet Name="Parcel" EntityType="z.Parcel"/></EntityContainer>
        </Schema></DataServices></Edmx>"#;
    let (code, text) = model("draft file --service /z", metadata);
    assert_ends((code, text.clone()), 0, ".fields.Size.fields]\nWidth = \"integer\"");
    Model::compile("draft", &text).unwrap();
}

#[test]
fn a_draft_leaves_out_what_somebody_has_not_saved() {
    let metadata = |filterable: bool| {
        format!(
            r#"<Edmx Version="1.0"><DataServices><Schema Namespace="Z_TRIP_SRV">
            <EntityType Name="Trip"><Key><PropertyRef Name="ID"/><PropertyRef Name="IsActiveEntity"/></Key>
              <Property Name="ID" Type="Edm.String"/><Property Name="City" Type="Edm.String"/>
              <Property Name="IsActiveEntity" Type="Edm.Boolean" sap:filterable="{filterable}"/></EntityType>
            <EntityContainer Name="C"><EntitySet Name="Trip" EntityType="Z_TRIP_SRV.Trip"/></EntityContainer>
            </Schema></DataServices></Edmx>"#
        )
    };
    assert_ends(model("draft file", metadata(true)), 0, "filter = { IsActiveEntity = true }");
    assert_ends(model("draft file", metadata(true)), 0, "service = \"/sap/opu/odata/sap/Z_TRIP_SRV\"\n");
    let example = r#"
        [[examples]]
        name = "Only the saved row"
        load.trip = [{ ID = "1", City = "Bonn", IsActiveEntity = true }, { ID = "1", City = "Ul", IsActiveEntity = false }]
        rows.trip = [{ id = "1", city = "Bonn" }]
    "#;
    assert_ends(model("test file", model("draft file", metadata(false)).1 + example), 0, "1 passed");
}

#[test]
fn a_model_drafted_from_a_live_service_runs_as_it_is() {
    let mut site = crate::site::Site::new(20);
    std::fs::write(site.path("handler.json"), site.config.to_string()).unwrap();
    let draft = |service: &str, set: &str| {
        let mut command = duebridge();
        command.current_dir(site.path("")).args([
            "model",
            "draft",
            "--config",
            "handler.json",
            "--secrets",
            "secrets",
        ]);
        command.args(["--service", service, "--set", set]).output().unwrap()
    };
    assert_eq!(draft("/sap/../../other", "x").status.code(), Some(2));
    let partners = draft("/sap/opu/odata/sap/API_BUSINESS_PARTNER", "A_BusinessPartner");
    assert!(partners.status.success(), "{partners:?}");
    std::fs::write(site.path("partners.toml"), partners.stdout).unwrap();

    site.config["variant"] = "partners.toml".into();
    site.config.as_object_mut().unwrap().remove("objects");
    site.sandbox.lock().loader.options.objects = vec!["business_partner".into()];
    let (first, second) = (site.run(), site.run());
    assert_eq!([first.code, second.code], [Some(0); 2], "{first:?} {second:?}");
    assert!(first.manifests[0].stored > 0 && second.manifests[0].stored == 0);
}
