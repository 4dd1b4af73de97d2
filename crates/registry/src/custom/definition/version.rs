//! Validates the versions of a definition.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::Value;

use super::{check_word, structural};
use crate::custom::json_path::JsonPath;
use crate::validate::{Field, Problems};

const MAX_SELECTABLE_FIELDS: usize = 8;

pub fn validate_all(spec: &Field, problems: &mut Problems) {
    let versions = spec.at("versions");
    let names: Value = versions.items().iter().map(|version| version["name"].clone()).collect();
    if versions.items().iter().filter(|version| version["storage"].flag()).count() != 1 {
        problems.invalid_value(&versions, &names, "must have exactly one version marked as storage version");
    }
    if names.items().iter().map(JsonExt::text).collect::<BTreeSet<_>>().len() < names.items().len() {
        problems.invalid_value(&versions, &names, "must contain unique version names");
    }
    for (index, version) in spec.each("versions").enumerate() {
        problems.text(&version.at("name"), check_word);
        if index == 0 {
            problems.text(&Field { value: &version.value["name"], path: spec.at("version").path }, check_word);
        }
        deprecation(&version, problems);
        if version["schema"]["openAPIV3Schema"].is_null() {
            problems.missing(&version.at("schema.openAPIV3Schema"), "");
        }
        // Kubernetes reports a part that all versions share once, under an older name in the spec.
        let part = |name: &str, shared_name: &str| {
            let field = version.present(name)?;
            match versions.items().iter().all(|other| other[name] == *field.value) {
                true => (index == 0).then(|| Field { value: field.value, path: spec.at(shared_name).path }),
                false => Some(field),
            }
        };
        if let Some(schema) = part("schema", "validation").and_then(|schema| schema.present("openAPIV3Schema")) {
            structural::validate(&schema, !version["subresources"]["status"].is_null(), problems);
        }
        if let Some(field) = part("subresources", "subresources").and_then(|all| all.present("scale")) {
            scale(&field, problems);
        }
        if let Some(columns) = part("additionalPrinterColumns", "additionalPrinterColumns") {
            items(&columns).for_each(|item| column(&item, problems));
        }
        if let Some(fields) = part("selectableFields", "selectableFields") {
            selectable_fields(&fields, &version["schema"]["openAPIV3Schema"], problems);
        }
    }
}

fn items<'a>(list: &Field<'a>) -> impl Iterator<Item = Field<'a>> {
    list.value.items().iter().enumerate().map(|(index, value)| Field { value, path: format!("{}[{index}]", list.path) })
}

fn deprecation(version: &Field, problems: &mut Problems) {
    problems.text(&version.at("deprecationWarning"), |warning| match warning {
        _ if !version["deprecated"].flag() => Err("can only be set for deprecated versions"),
        _ if warning.len() > 256 => Err("must be <= 256 characters long"),
        _ if warning.contains(char::is_control) => Err("must only contain printable UTF-8 characters"),
        _ => Ok(()),
    });
}

fn scale(scale: &Field, problems: &mut Problems) {
    let under = |roots: &'static [&'static str], why| {
        move |path: &str| if roots.iter().any(|root| path.starts_with(root)) { Ok(()) } else { Err(why) }
    };
    problems.required_text(&scale.at("specReplicasPath"), under(&[".spec."], "should be a json path under .spec"));
    problems
        .required_text(&scale.at("statusReplicasPath"), under(&[".status."], "should be a json path under .status"));
    let either = under(
        &["", ".spec.", ".status."][usize::from(scale["labelSelectorPath"] != "")..],
        "should be a json path under either .spec or .status",
    );
    problems.text(&scale.at("labelSelectorPath"), either);
}

fn column(column: &Field, problems: &mut Problems) {
    problems.required(&column.at("name"));
    problems.required_text(&column.at("type"), |name| match name {
        "boolean" | "date" | "integer" | "number" | "string" => Ok(()),
        _ => Err("must be one of boolean,date,integer,number,string"),
    });
    problems.text(&column.at("format"), |name| match name {
        "byte" | "date" | "date-time" | "double" | "float" | "int32" | "int64" | "password" => Ok(()),
        _ => Err("must be one of byte,date,date-time,double,float,int32,int64,password"),
    });
    let path = Field { value: &column["jsonPath"], path: column.at("JSONPath").path };
    problems.required_text(&path, |path| {
        path.starts_with('.').then_some(()).ok_or("must be a simple json path starting with .")
    });
}

fn selectable_fields(fields: &Field, root: &Value, problems: &mut Problems) {
    let paths = || items(fields).map(|field| field.at("jsonPath"));
    for path in paths() {
        problems.required_text(&path, |text| {
            let path = JsonPath::parse(text).filter(|_| !text.contains('['));
            let names = path.as_ref().and_then(JsonPath::fields).ok_or("must be a simple path such as .spec.color")?;
            let schema = names
                .iter()
                .fold(root, |schema, name| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            match schema["type"].text() {
                _ if names.first() == Some(&"metadata") => Err("must not point to fields in metadata"),
                "string" | "boolean" | "integer" => Ok(()),
                _ => Err("must point to a field of type string, boolean or integer"),
            }
        });
    }
    problems.unique(paths());
    let count = paths().count();
    if count > MAX_SELECTABLE_FIELDS {
        let message = format!("Too many: {count}: must have at most {MAX_SELECTABLE_FIELDS} items");
        problems.add(fields, "FieldValueTooMany", message);
    }
}
