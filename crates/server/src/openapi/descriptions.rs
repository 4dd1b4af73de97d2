//! The text that `kubectl explain` shows. It comes from `k8s-openapi`, and takes memory only while a document is built.

use std::collections::BTreeMap;

use berth_api::JsonExt;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

/// By the name of a schema and of its field. The schema's own text is under the empty field.
#[derive(Default)]
pub struct Descriptions(BTreeMap<String, BTreeMap<String, String>>);

type Loader = fn(&mut SchemaGenerator, &dyn Fn(&str) -> bool);

fn load<T: JsonSchema>(generator: &mut SchemaGenerator, is_wanted: &dyn Fn(&str) -> bool) {
    if is_wanted(&T::schema_name()) {
        generator.subschema_for::<T>();
    }
}

macro_rules! loaders {
    ($($($module:ident)::+ => $($kind:ident)+;)+) => {
        &[$({
            use k8s_openapi::$($module)::+ as module;
            &[$(load::<module::$kind>),+]
        }),+]
    };
}

/// Every other type is reached from one of these.
const LOADERS: &[&[Loader]] = loaders! {
    api::admissionregistration::v1 => MutatingWebhookConfiguration ValidatingAdmissionPolicy
        ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration;
    api::apps::v1 => ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet;
    api::authentication::v1 => SelfSubjectReview TokenRequest TokenReview;
    api::authorization::v1 => LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview
        SubjectAccessReview;
    api::autoscaling::v1 => HorizontalPodAutoscaler Scale;
    api::autoscaling::v2 => HorizontalPodAutoscaler;
    api::batch::v1 => CronJob Job;
    api::certificates::v1 => CertificateSigningRequest;
    api::coordination::v1 => Lease;
    api::core::v1 => Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
        PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount;
    api::discovery::v1 => EndpointSlice;
    api::events::v1 => Event;
    api::flowcontrol::v1 => FlowSchema PriorityLevelConfiguration;
    api::networking::v1 => IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR;
    api::node::v1 => RuntimeClass;
    api::policy::v1 => Eviction PodDisruptionBudget;
    api::rbac::v1 => ClusterRole ClusterRoleBinding Role RoleBinding;
    api::resource::v1 => DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice;
    api::scheduling::v1 => PriorityClass;
    api::storage::v1 => CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass;
    apiextensions_apiserver::pkg::apis::apiextensions::v1 => CustomResourceDefinition;
    kube_aggregator::pkg::apis::apiregistration::v1 => APIService;
    apimachinery::pkg::apis::meta::v1 => DeleteOptions Status;
};

impl Descriptions {
    pub fn load(is_wanted: &dyn Fn(&str) -> bool) -> Self {
        let (mut generator, mut descriptions) = (SchemaGenerator::default(), Self::default());
        for load in LOADERS.iter().copied().flatten() {
            load(&mut generator, is_wanted);
            // Trees are large, so each is reduced to its text at once.
            for (name, schema) in generator.definitions_mut().iter_mut().filter(|(_, schema)| schema.is_object()) {
                descriptions.0.insert(name.clone(), texts(&schema.take()));
            }
        }
        descriptions
    }

    pub fn get(&self, schema: &str, field: &str) -> Option<&str> {
        self.0.get(schema)?.get(field).map(String::as_str)
    }
}

fn texts(schema: &Value) -> BTreeMap<String, String> {
    let fields = schema["properties"].entries().map(|(name, field)| (name.as_str(), field)).chain([("", schema)]);
    fields.filter_map(|(name, field)| Some((name.into(), field["description"].as_str()?.into()))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_served_kind_is_described() {
        let descriptions = super::Descriptions::load(&|_| true);
        for kind in berth_api::Kinds::built_in().served().filter(|kind| kind.custom.is_none()) {
            assert!(descriptions.get(&format!("io.k8s.{}", kind.schema.name), "kind").is_some(), "{}", kind.kind);
        }
    }
}
