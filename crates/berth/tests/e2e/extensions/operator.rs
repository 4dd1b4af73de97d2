//! An operator written with kube-rs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::controller::{Action, Controller};
use kube::{Client, Config, Resource, ResourceExt};
use serde_json::json;

use super::*;
use crate::support::{CONFIG_MAPS, Cluster};

/// Each widget gets a ConfigMap that holds its color.
async fn reconcile(widget: Arc<DynamicObject>, context: Arc<(Client, ApiResource)>) -> Result<Action, kube::Error> {
    let ((client, resource), name) = (&*context, widget.name_any());
    let metadata = json!({"name": name, "ownerReferences": [widget.controller_owner_ref(resource)]});
    let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": widget.data["spec"]});
    let options = PatchParams::apply("widgets").force();
    kube::Api::<ConfigMap>::default_namespaced(client.clone()).patch(&name, &options, &Patch::Apply(wanted)).await?;
    let status =
        json!({"apiVersion": resource.api_version, "kind": "Widget", "status": {"seen": widget.metadata.generation}});
    let widgets = kube::Api::<DynamicObject>::default_namespaced_with(client.clone(), resource);
    widgets.patch_status(&name, &options, &Patch::Apply(status)).await.map(|_| Action::await_change())
}

async fn operate(kubeconfig: Kubeconfig) {
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let client = Client::try_from(config).unwrap();
    let (resource, _) =
        kube::discovery::pinned_kind(&client, &GroupVersionKind::gvk("example.com", "v1", "Widget")).await.unwrap();
    Controller::new_with(kube::Api::all_with(client.clone(), &resource), Default::default(), resource.clone())
        .owns(kube::Api::<ConfigMap>::all(client.clone()), Default::default())
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(100)), Arc::new((client, resource)))
        .for_each(async |_| ())
        .await;
}

#[test]
fn a_kube_rs_controller_reconciles_its_own_kind() {
    let cluster = Cluster::control_plane();
    let mut version = open_version("v1");
    version.set("subresources", json!({"status": {}}));
    establish(&cluster, definition("widgets", json!([version])));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    runtime.spawn(operate(Kubeconfig::read_from(cluster.kubeconfig()).unwrap()));

    let widget = cluster.create(WIDGETS, json!({"metadata": {"name": "a"}, "spec": {"color": "red"}}));
    cluster.wait(&widget, "is seen", |widget| widget["status"]["seen"] == 1);
    cluster.patch(&widget, json!({"spec": {"color": "blue"}}));
    cluster.wait(&widget, "is seen again", |widget| widget["status"]["seen"] == 2);
    let map = format!("{CONFIG_MAPS}/a");
    cluster.delete(&map);
    cluster.wait(&map, "is back", |map| map["data"]["color"] == "blue");
    cluster.delete(&widget);
    cluster.wait_gone(&map);
}
