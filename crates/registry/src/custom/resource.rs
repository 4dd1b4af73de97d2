//! The strategy of one version of a custom resource.

use std::sync::Arc;

use berth_api::{JsonExt, Kind};
use serde_json::{Value, json};

use super::printer::Printer;
use super::schema::Schema;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct CustomResource {
    schema: Schema,
    /// Whether stored objects can differ from what the schema makes of them now.
    may_be_stale: bool,
    has_status: bool,
    /// Its schema lists only the fields that berth acts on.
    is_shipped: bool,
    /// `subresources.scale`, or null.
    scale: Value,
    /// Null where versions differ only in name.
    pub conversion_webhook: Value,
    pub printers: Arc<[Printer]>,
}

impl CustomResource {
    /// Compiled on first use.
    pub fn of(kind: &Kind) -> Option<Arc<Self>> {
        let custom = kind.custom.as_ref()?;
        let compile = || {
            let spec = custom.definition.value().unset("spec");
            let versions = spec["versions"].items();
            let version = versions.iter().find(|version| version["name"] == kind.version()).unwrap_or(&Value::Null);
            Self {
                schema: Schema::of_resource(&version["schema"]["openAPIV3Schema"]),
                may_be_stale: custom.definition.generation > 1 || versions.len() > 1,
                has_status: kind.subresources.contains(&"status"),
                is_shipped: custom.is_shipped(),
                scale: version["subresources"]["scale"].clone(),
                conversion_webhook: spec["conversion"]["webhook"].clone(),
                printers: Printer::all(&version["additionalPrinterColumns"]),
            }
        };
        custom.compiled.get_or_init(|| Arc::new(compile())).clone().downcast().ok()
    }

    /// The field that `subresources.scale` names by `setting`.
    fn scale_field<'a>(&self, object: &Field<'a>, setting: &str) -> Option<Field<'a>> {
        object.present(self.scale[setting].as_str()?.strip_prefix('.')?)
    }

    fn validate_scale(&self, object: &Field, problems: &mut Problems) {
        for count in ["specReplicasPath", "statusReplicasPath"].iter().filter_map(|it| self.scale_field(object, it)) {
            if !count.as_i64().is_some_and(|count| (0..=i32::MAX.into()).contains(&count)) {
                let field = Field { value: count.value, path: format!(".{}", count.path) };
                problems.invalid(&field, "should be a non-negative 32-bit integer");
            }
        }
        if let Some(selector) = self.scale_field(object, "labelSelectorPath").filter(|it| !it.is_string()) {
            problems.invalid(&selector, "should be a string");
        }
    }
}

/// Tools write out empty fields, which ask for nothing. A schema that lists no fields takes any.
fn warn_of_unlisted(schema: &Schema, value: &Value, path: &str, warnings: &mut Vec<String>) {
    for (name, field) in value.entries().filter(|(_, field)| !schema.properties.is_empty() && !field.is_blank()) {
        match schema.properties.get(name.as_str()) {
            Some(listed) => warn_of_unlisted(listed, field, &format!("{path}.{name}"), warnings),
            None => warnings.push(format!("{path}.{name}: berth keeps this field but does not act on it")),
        }
    }
    for (index, item) in value.items().iter().enumerate() {
        schema.items.iter().for_each(|schema| warn_of_unlisted(schema, item, &format!("{path}[{index}]"), warnings));
    }
}

impl Strategy for CustomResource {
    fn prune(&self, object: &mut Value) -> Vec<String> {
        self.schema.prune(object).iter().map(|path| format!("unknown field {path}")).collect()
    }

    /// A default for `status` only ever shows on reading, since creation drops it.
    fn defaults_on_read(&self) -> bool {
        self.may_be_stale || self.schema.properties.get("status").is_some_and(|status| status.default.is_some())
    }

    fn default(&self, object: &mut Value) {
        self.schema.prune(object);
        self.schema.fill_in(object);
    }

    fn validate(&self, object: &Field, problems: &mut Problems) {
        self.validate_scale(object, problems);
        if let Some(spec) = self.schema.properties.get("spec").filter(|_| self.is_shipped) {
            warn_of_unlisted(spec, &object["spec"], "spec", &mut problems.warnings);
        }
        // An update is checked beside the old object instead.
        if object["metadata"]["resourceVersion"].is_null() {
            self.schema.validate(object, None, problems);
        }
    }

    fn validate_update(&self, object: &Field, old: &Value, problems: &mut Problems) {
        self.schema.validate(object, Some(old), problems);
    }

    fn validate_status(&self, object: &Field, old: &Value, problems: &mut Problems) {
        self.validate_scale(object, problems);
        self.schema.validate(object, Some(old), problems);
    }

    fn with_part(&self, part: &str, body: &Value, old: &Value) -> Value {
        let mut new = old.clone();
        new.set(part, body[part].clone());
        new
    }

    fn scale(&self, object: &Value) -> Value {
        let read = |setting| self.scale_field(&Field::root(object), setting).map_or(&Value::Null, |field| field.value);
        let mut scale = json!({"kind": "Scale", "apiVersion": "autoscaling/v1", "spec": {}});
        scale["spec"].set_count("replicas", read("specReplicasPath").int());
        scale["status"].set("replicas", read("statusReplicasPath").int());
        scale["status"].set("selector", read("labelSelectorPath").as_str().filter(|text| !text.is_empty()));
        for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
            scale["metadata"].set(field, object["metadata"][field].clone());
        }
        scale
    }

    fn set_replicas(&self, object: &mut Value, replicas: i64) {
        let mut place = object;
        for name in self.scale["specReplicasPath"].text().split('.').skip(1).take(berth_api::codec::MAX_DEPTH) {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[name];
        }
        *place = replicas.into();
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        let counts = |(name, _): &(&String, &Value)| *name != "metadata" && !(self.has_status && *name == "status");
        !new.entries().filter(counts).eq(old.entries().filter(counts))
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME] }
    }
}
