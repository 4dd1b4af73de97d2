#!/usr/bin/env python3
"""Measures a release build of berth on simulated nodes. docs/performance.md says what each part does."""

import argparse
import itertools
import json
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from pathlib import Path

from cluster import Cluster, Json

REPLICAS = 100
APPS_PER_NAMESPACE = 10
DELETIONS_PER_SECOND = 20
Figures = Iterator[tuple[str, float]]


def namespace_of(app: int) -> str:
    return f"team-{app // APPS_PER_NAMESPACE}"


def deployments_of(app: int) -> str:
    return f"/apis/apps/v1/namespaces/{namespace_of(app)}/deployments"


def deployment(app: int, rules: str) -> Json:
    labels = {"app": f"app-{app}"}
    requests = {"cpu": "100m", "memory": "128Mi"}
    pod: Json = {
        "containers": [
            {"name": "main", "image": "app:1", "resources": {"requests": requests}}
        ]
    }
    peers = {"labelSelector": {"matchLabels": labels}}
    if rules == "spread":
        rule = {
            "maxSkew": 1,
            "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "DoNotSchedule",
        }
        pod["topologySpreadConstraints"] = [peers | rule]
    if rules == "anti-affinity":
        terms = [peers | {"topologyKey": "kubernetes.io/hostname"}]
        pod["affinity"] = {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {
        "replicas": REPLICAS,
        "selector": {"matchLabels": labels},
        "template": template,
    }
    return {"metadata": {"name": f"app-{app}"}, "spec": spec}


def deploy(cluster: Cluster, app: int, rules: str) -> None:
    if app % APPS_PER_NAMESPACE == 0:
        namespace = {"metadata": {"name": namespace_of(app)}}
        cluster.call("POST", "/api/v1/namespaces", namespace)
    cluster.call("POST", deployments_of(app), deployment(app, rules))


def await_ready(cluster: Cluster, app: int) -> None:
    while (
        cluster.call("GET", f"{deployments_of(app)}/app-{app}")["status"].get(
            "readyReplicas"
        )
        != REPLICAS
    ):
        time.sleep(0.05)


def fill(cluster: Cluster, apps: int, rules: str) -> Figures:
    began, cpu = time.monotonic(), cluster.cpu_seconds()
    for app in range(apps):
        deploy(cluster, app, rules)
    for app in range(apps):
        await_ready(cluster, app)
    yield "fill_s", time.monotonic() - began
    yield "cpu_ms_per_pod", (cluster.cpu_seconds() - cpu) * 1000 / (apps * REPLICAS)
    yield "filled_mib", cluster.memory_mib()


def churn(cluster: Cluster, apps: int, seconds: float) -> Figures:
    """Deletes pods, which are replaced, and times those writes and a read before each."""
    choices = random.Random(1)
    reads: list[float] = []
    writes: list[float] = []
    began = time.monotonic()
    for step in range(int(seconds * DELETIONS_PER_SECOND)):
        time.sleep(max(0.0, began + step / DELETIONS_PER_SECOND - time.monotonic()))
        app = (step * 7 + choices.randrange(3)) % apps
        pods = f"/api/v1/namespaces/{namespace_of(app)}/pods"
        query = f"limit=1&labelSelector=app%3Dapp-{app}&fieldSelector=status.phase%3DRunning"
        pod = f"{pods}/{cluster.call('GET', f'{pods}?{query}')['items'][0]['metadata']['name']}"
        for method, times in (("GET", reads), ("DELETE", writes)):
            sent = time.monotonic()
            try:
                cluster.call(method, pod)
            except RuntimeError as refusal:
                # The pod may be the one that was deleted last.
                if "not found" not in str(refusal):
                    raise
            times.append(time.monotonic() - sent)
    for name, times in (("read", reads), ("write", writes)):
        yield f"{name}_p99_ms", sorted(times)[len(times) * 99 // 100] * 1000


def size(cluster: Cluster, options: argparse.Namespace) -> Figures:
    apps = options.pods // REPLICAS
    yield from fill(cluster, apps, options.rules)
    yield from churn(cluster, apps, options.seconds)
    yield "peak_mib", cluster.memory_mib("VmHWM")
    cluster.stop()
    began = time.monotonic()
    cluster.start()
    yield "restart_s", time.monotonic() - began
    deploy(cluster, apps, options.rules)
    await_ready(cluster, apps)
    yield "new_pods_ready_s", time.monotonic() - began
    yield "restarted_mib", cluster.memory_mib("VmHWM")


def soak(cluster: Cluster, options: argparse.Namespace) -> Figures:
    apps = options.pods // REPLICAS
    yield from fill(cluster, apps, options.rules)
    for part in range(1, 7):
        yield from churn(cluster, apps, options.seconds / 6)
        yield f"memory_mib_{part}", cluster.memory_mib()
        yield f"database_mib_{part}", cluster.database_mib()


def idle(cluster: Cluster, options: argparse.Namespace) -> Figures:
    time.sleep(5)
    cpu = cluster.cpu_seconds()
    time.sleep(options.seconds)
    yield "percent_of_a_core", (cluster.cpu_seconds() - cpu) * 100 / options.seconds


def open_watches(
    cluster: Cluster, path: str, selectors: list[str]
) -> list[HTTPResponse]:
    revision = cluster.call("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
    connections = [cluster.connect() for _ in selectors]
    for selector, connection in zip(selectors, connections):
        query = f"watch=1&resourceVersion={revision}&labelSelector={selector}"
        connection.request("GET", f"{path}?{query}")
    return [connection.getresponse() for connection in connections]


def count_added(replies: list[HTTPResponse], each: int) -> int:
    events = (json.loads(reply.readline()) for reply in replies for _ in range(each))
    return sum(event["type"] == "ADDED" for event in events)


def watches(cluster: Cluster, options: argparse.Namespace) -> Figures:
    """Each write is sent to one of the watches, as a pod's change is sent to its node."""
    maps, numbers, count, watchers = (
        "/api/v1/namespaces/default/configmaps",
        itertools.count(),
        10_000,
        1000,
    )

    def write(_: int) -> None:
        number = next(numbers)
        metadata = {
            "name": f"map-{number}",
            "labels": {"watcher": str(number % watchers)},
        }
        cluster.call("POST", maps, {"metadata": metadata, "data": {"text": "x" * 1000}})

    def measure(name: str) -> Figures:
        began, cpu = time.monotonic(), cluster.cpu_seconds()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(write, range(count)))
        yield f"{name}_writes_per_s", count / (time.monotonic() - began)
        yield f"{name}_cpu_ms_per_write", (cluster.cpu_seconds() - cpu) * 1000 / count

    yield from measure("unwatched")
    selectors = [f"watcher%3D{number}" for number in range(watchers)]
    replies = open_watches(cluster, maps, selectors)
    yield from measure("watched")
    yield "events_delivered", count_added(replies, count // watchers)


def crowd(cluster: Cluster, options: argparse.Namespace) -> Figures:
    """Each write of one client is sent to all of the watches."""
    maps, count = "/api/v1/namespaces/default/configmaps", 300

    def measure(name: str) -> Figures:
        began = time.monotonic()
        for _ in range(count):
            body = {"metadata": {"generateName": "map-"}, "data": {"text": "x" * 1000}}
            cluster.call("POST", maps, body)
        yield f"{name}_writes_per_s", count / (time.monotonic() - began)

    yield from measure("unwatched")
    replies = open_watches(cluster, maps, [""] * 1000)
    yield from measure("watched")
    yield "events_delivered", count_added(replies, count)


def main() -> None:
    parts: dict[str, Callable[[Cluster, argparse.Namespace], Figures]] = {
        part.__name__: part for part in (size, soak, idle, watches, crowd)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--berth", type=Path, default=Path("target/release/berth"))
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=15_000)
    parser.add_argument(
        "--rules", choices=["none", "spread", "anti-affinity"], default="none"
    )
    parser.add_argument(
        "--seconds", type=float, default=60, help="of churn, or of idling"
    )
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Not /tmp, which may be in memory and so sync nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        cluster = Cluster(options.berth, Path(folder), options.nodes)
        cluster.start()
        try:
            for name, figure in parts[options.part](cluster, options):
                print(f"{name:28}{figure:10.2f}", flush=True)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
