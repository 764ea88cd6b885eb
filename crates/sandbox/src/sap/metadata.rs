//! `$metadata`, written from the same tables that answer the queries.

use super::options::{Paging, SapOptions};
use super::schema::{Entity, Kind, Property, Service, Version};

pub(super) fn document(service: &Service, options: &SapOptions) -> String {
    let entities = service.entity.with_descendants();
    let each =
        |write: &dyn Fn(&'static Entity) -> String| entities.iter().copied().map(write).collect::<String>();
    let namespace = service.namespace;
    let types = each(&|entity| entity_type(entity, service, options));
    let sets = each(&|entity| {
        let set = options.set_name(entity);
        format!("   <EntitySet Name=\"{set}\" EntityType=\"{namespace}.{set}Type\"/>\n")
    });
    match service.version {
        Version::V2 => format!(
            r#"<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx" xmlns:m="http://schemas.microsoft.com/ado/2007/08/dataservices/metadata" xmlns:sap="http://www.sap.com/Protocols/SAPData">
<edmx:DataServices m:DataServiceVersion="2.0">
 <Schema Namespace="{namespace}" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">
{types}{associations}  <EntityContainer Name="{namespace}_Entities" m:IsDefaultEntityContainer="true">
{sets}  </EntityContainer>
 </Schema>
</edmx:DataServices>
</edmx:Edmx>
"#,
            associations = each(&|entity| associations(entity, namespace, options)),
        ),
        Version::V4 => format!(
            r#"<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" xmlns="http://docs.oasis-open.org/odata/ns/edm">
<edmx:Reference Uri="/sap/opu/odata/IWFND/CATALOGSERVICE/Vocabularies/Capabilities">
 <edmx:Include Namespace="Org.OData.Capabilities.V1" Alias="SAP__capabilities"/>
</edmx:Reference>
<edmx:DataServices>
 <Schema Namespace="{namespace}" Alias="SAP__self">
{types}  <EntityContainer Name="Container">
{sets}  </EntityContainer>
{restrictions} </Schema>
</edmx:DataServices>
</edmx:Edmx>
"#,
            restrictions = sort_restrictions(service.entity, options),
        ),
    }
}

fn entity_type(entity: &'static Entity, service: &Service, options: &SapOptions) -> String {
    let namespace = service.namespace;
    let key: String = entity
        .key()
        .iter()
        .map(|key| format!("<PropertyRef Name=\"{}\"/>", options.field_name(key)))
        .collect();
    let mut xml = format!("  <EntityType Name=\"{}Type\">\n   <Key>{key}</Key>\n", options.set_name(entity));
    for property in options.properties(entity) {
        let is_key = entity.key().iter().any(|key| key.name == property.name);
        let nullable = if is_key { " Nullable=\"false\"" } else { "" };
        let unsortable = service.version == Version::V2 && (!is_key || options.paging == Paging::NoKeyset);
        let sortable = if unsortable { " sap:sortable=\"false\"" } else { "" };
        let (name, kind) =
            (options.field_name(property), type_attributes(property, service.version, options));
        xml += &format!("   <Property Name=\"{name}\" {kind}{nullable}{sortable}/>\n");
    }
    for (name, child) in entity.navigations {
        let target = match service.version {
            Version::V2 => format!(r#"Relationship="{namespace}.assoc_{name}" FromRole="From" ToRole="To""#),
            Version::V4 => format!(r#"Type="Collection({namespace}.{}Type)""#, options.set_name(child)),
        };
        xml += &format!("   <NavigationProperty Name=\"{name}\" {target}/>\n");
    }
    xml + "  </EntityType>\n"
}

fn type_attributes(property: &Property, version: Version, options: &SapOptions) -> String {
    if let Some(claimed) = options.retype_fields.get(property.name) {
        return format!("Type=\"{claimed}\"");
    }
    let attributes = match (property.kind, version) {
        (Kind::Flag, _) => r#"Type="Edm.Boolean""#,
        (Kind::Date, Version::V2) => r#"Type="Edm.DateTime" Precision="0" sap:display-format="Date""#,
        (Kind::Date, Version::V4) => r#"Type="Edm.Date""#,
        (Kind::DayStart | Kind::DayEnd, _) => r#"Type="Edm.DateTimeOffset" Precision="0""#,
        (Kind::Amount, Version::V2) => r#"Type="Edm.Decimal" Precision="14" Scale="3""#,
        (Kind::Amount, Version::V4) => r#"Type="Edm.Decimal" Precision="13" Scale="variable""#,
        (Kind::Text(_) | Kind::Padded(_) | Kind::Bare, _) => r#"Type="Edm.String""#,
    };
    match property.kind.max_length() {
        Some(length) => format!("{attributes} MaxLength=\"{length}\""),
        None => attributes.to_owned(),
    }
}

fn associations(entity: &'static Entity, namespace: &str, options: &SapOptions) -> String {
    let association = |&(name, child): &(&str, &'static Entity)| {
        let (from, to) = (options.set_name(entity), options.set_name(child));
        format!(
            r#"  <Association Name="assoc_{name}">
   <End Type="{namespace}.{from}Type" Multiplicity="1" Role="From"/>
   <End Type="{namespace}.{to}Type" Multiplicity="*" Role="To"/>
  </Association>
"#
        )
    };
    entity.navigations.iter().map(association).collect()
}

fn sort_restrictions(entity: &'static Entity, options: &SapOptions) -> String {
    let sortable = if options.paging == Paging::NoKeyset { 0 } else { entity.key_fields };
    let paths: String = entity.properties[sortable..]
        .iter()
        .filter(|property| !options.drop_fields.contains(property.name))
        .map(|property| format!("<PropertyPath>{}</PropertyPath>", options.field_name(property)))
        .collect();
    format!(
        r#"  <Annotations Target="SAP__self.Container/{}">
   <Annotation Term="SAP__capabilities.SortRestrictions">
    <Record><PropertyValue Property="NonSortableProperties"><Collection>{paths}</Collection></PropertyValue></Record>
   </Annotation>
  </Annotations>
"#,
        options.set_name(entity)
    )
}
