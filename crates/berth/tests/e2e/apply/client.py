"""Drives the cluster in KUBECONFIG with the official Python client."""

from kubernetes import client, config, dynamic, watch

config.load_kube_config()
core, apps = client.CoreV1Api(), client.AppsV1Api()
labels = {"app": "web"}
pod = {"containers": [{"name": "web", "image": "web"}]}
template = {"metadata": {"labels": labels}, "spec": pod}
spec = {"selector": {"matchLabels": labels}, "template": template}
web = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}

created = apps.create_namespaced_deployment("default", {**web, "spec": spec})
assert created.spec.strategy.type == "RollingUpdate"
apps.patch_namespaced_deployment_scale("web", "default", {"spec": {"replicas": 2}})

pods = set()
events = watch.Watch().stream(core.list_namespaced_pod, "default", timeout_seconds=60)
for event in events:
    pods.add(event["object"].metadata.name)
    if len(pods) == 2:
        break
assert len(pods) == 2

discovered = dynamic.DynamicClient(client.ApiClient()).resources
deployments = discovered.get(api_version="apps/v1", kind="Deployment")
paused = {**web, "spec": {"paused": True}}
deployments.server_side_apply(paused, namespace="default", field_manager="python")
read = apps.read_namespaced_deployment("web", "default")
assert read.spec.paused
assert "python" in [entry.manager for entry in read.metadata.managed_fields]

assert apps.delete_namespaced_deployment("web", "default").status == "Success"
assert apps.list_namespaced_deployment("default").items == []
