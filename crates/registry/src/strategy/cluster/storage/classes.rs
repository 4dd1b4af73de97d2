//! StorageClass and VolumeAttributesClass.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::{Field, Problems};

const DEFAULT_MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

pub struct StorageClass;

impl Strategy for StorageClass {
    fn default(&self, class: &mut Value) {
        class.or_set("reclaimPolicy", "Delete");
        class.or_set("volumeBindingMode", "Immediate");
    }

    fn validate(&self, class: &Field, problems: &mut Problems) {
        provisioner(&class.at("provisioner"), problems);
        parameters(&class.at("parameters"), problems);
        if class["reclaimPolicy"] != "" {
            problems.one_of(&class.at("reclaimPolicy"), &["Delete", "Retain"]);
        }
        problems.one_of(&class.at("volumeBindingMode"), &["Immediate", "WaitForFirstConsumer"]);
        let mut terms = BTreeSet::new();
        for term in class.each("allowedTopologies") {
            let mut wanted = BTreeSet::new();
            for expression in term.each("matchLabelExpressions") {
                problems.text(&expression.at("key"), check_label_key);
                problems.required(&expression.at("values"));
                problems.unique(expression.each("values"));
                wanted
                    .insert((expression.value["key"].text(), BTreeSet::from_iter(texts(&expression.value["values"]))));
            }
            problems.unique(term.each("matchLabelExpressions").map(|expression| expression.at("key")));
            if wanted.is_empty() || !terms.insert(wanted) {
                problems.duplicate(&term.at("matchLabelExpressions"));
            }
        }
    }

    fn validate_update(&self, class: &Field, old: &Value, problems: &mut Problems) {
        sealed(class, old, &["parameters", "provisioner", "reclaimPolicy"], problems);
        frozen(class, old, &["volumeBindingMode"], problems);
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::new("Name", |class, _| {
                    let metadata = &class["metadata"];
                    let is_default = DEFAULT_MARKS.iter().any(|mark| metadata["annotations"][mark] == "true");
                    format!("{}{}", metadata["name"].text(), if is_default { " (default)" } else { "" }).into()
                }),
                Column::new("Provisioner", |class, _| class["provisioner"].text().into()),
                Column::new("ReclaimPolicy", |class, _| class["reclaimPolicy"].text().into()),
                Column::new("VolumeBindingMode", |class, _| class["volumeBindingMode"].text().into()),
                Column::new("AllowVolumeExpansion", |class, _| class["allowVolumeExpansion"].flag().into())
                    .declared_as("string"),
                Column::AGE,
            ]
        }
    }
}

fn provisioner(name: &Field, problems: &mut Problems) {
    problems.required_text(name, |name| check_label_key(&name.to_lowercase()));
}

fn parameters(parameters: &Field, problems: &mut Problems) {
    if parameters.entries().count() > 512 {
        return problems.add(parameters, "FieldValueTooLong", "Too long: may have at most 512 entries".into());
    }
    if parameters.get("").is_some() {
        problems.invalid_value(parameters, &"".into(), "a key cannot be empty");
    }
    let bytes = parameters.entries().map(|(key, value)| key.len() + value.text().len()).sum();
    problems.at_most_bytes(parameters, bytes, 256 << 10);
}

pub struct AttributesClass;

impl Strategy for AttributesClass {
    fn validate(&self, class: &Field, problems: &mut Problems) {
        provisioner(&class.at("driverName"), problems);
        problems.required(&class.at("parameters"));
        parameters(&class.at("parameters"), problems);
    }

    fn validate_update(&self, class: &Field, old: &Value, problems: &mut Problems) {
        sealed(class, old, &["driverName", "parameters"], problems);
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("DriverName", |class, _| class["driverName"].text().into()), Column::AGE] }
    }
}
