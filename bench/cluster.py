"""A berth process to measure, and a client for it."""

import base64
import http.client
import json
import os
import re
import ssl
import subprocess
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]


class Cluster:
    def __init__(self, executable: Path, folder: Path, nodes: int) -> None:
        self.folder = folder
        self.command = [
            str(executable),
            "up",
            f"--data-dir={folder}",
            "--listen=127.0.0.1:0",
        ]
        self.command += (
            [f"--simulated-nodes={nodes}", "--zones=3"] if nodes else ["--no-node"]
        )

    def start(self) -> None:
        """Returns once a request has been answered."""
        kubeconfig = self.folder / "kubeconfig"
        kubeconfig.unlink(missing_ok=True)
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        self.local = threading.local()
        while self.process.poll() is None:
            try:
                self.trust(kubeconfig.read_text())
                self.call("GET", "/api/v1/namespaces/default")
                return
            except (FileNotFoundError, ConnectionRefusedError):
                self.local = threading.local()
                time.sleep(0.01)
        raise RuntimeError("berth did not start")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def trust(self, kubeconfig: str) -> None:
        fields = dict(re.findall(r"([\w-]+): (\S+)", kubeconfig))
        self.address = urlsplit(fields["server"]).netloc
        self.tls = ssl.create_default_context(
            cadata=base64.b64decode(fields["certificate-authority-data"]).decode()
        )
        identity = self.folder / "bench.pem"
        identity.write_bytes(
            b"".join(
                base64.b64decode(fields[f"client-{part}-data"])
                for part in ("certificate", "key")
            )
        )
        self.tls.load_cert_chain(identity)

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self.address, context=self.tls)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Each thread keeps a connection."""
        if not hasattr(self.local, "connection"):
            self.local.connection = self.connect()
        kind = (
            "application/merge-patch+json" if method == "PATCH" else "application/json"
        )
        self.local.connection.request(
            method, path, body and json.dumps(body).encode(), {"Content-Type": kind}
        )
        reply = self.local.connection.getresponse()
        answer: Json = json.loads(reply.read())
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer['message']}")
        return answer

    def cpu_seconds(self) -> float:
        fields = (
            Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        )
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, gauge: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return (
            next(int(line.split()[1]) for line in lines if line.startswith(gauge))
            / 1024
        )

    def database_mib(self) -> float:
        return sum(file.stat().st_size for file in self.folder.glob("*.db*")) / 2**20
