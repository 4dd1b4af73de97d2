"""Opens sessions with the pod `shell`, as clients other than kubectl do."""

import base64
import fcntl
import os
import pty
import random
import ssl
import struct
import subprocess
import termios
import zlib

import websocket
from kubernetes import client, config
from kubernetes.stream import portforward, stream

config.load_kube_config()
core, settings = client.CoreV1Api(), client.Configuration.get_default_copy()
pod = ("shell", "default")


def connect(path, protocol, root="namespaces/default/pods/shell"):
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(settings.cert_file, settings.key_file)
    host = settings.host.replace("https", "wss")
    return websocket.create_connection(
        f"{host}/api/v1/{root}/{path}",
        subprotocols=[protocol] if protocol else None,
        sslopt={"context": context},
        http_no_proxy=["*"],
    )


def messages(socket):
    while (frame := socket.recv_data())[0] != websocket.ABNF.OPCODE_CLOSE:
        yield frame[1]


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(terminal, 4096)


shell = stream(
    core.connect_get_namespaced_pod_exec,
    *pod,
    command=["sh", "-c", "read word; echo $word; echo oops >&2; exit 4"],
    stdin=True,
    stdout=True,
    stderr=True,
    _preload_content=False,
)
shell.write_stdin("hello\n")
shell.run_forever()
assert (shell.read_stdout(), shell.read_stderr()) == ("hello\n", "oops\n")
assert shell.returncode == 4

forward = portforward(core.connect_get_namespaced_pod_portforward, *pod, ports="7,9")
forward.socket(7).sendall(b"echo")
assert forward.socket(7).recv(4) == b"echo"
assert forward.socket(9).recv(1) == b"" or forward.error(9)
assert "port 9" in forward.error(9)

echo = "exec?stdout=1&command=echo&command=hi"
for protocol in ["", "channel.k8s.io"]:
    assert list(messages(connect(echo, protocol))) == [b"\x01", b"\x01hi\n"]
node = core.read_namespaced_pod(*pod).spec.node_name
direct = "exec/default/shell/main?output=1&command=echo&command=hi"
assert b"\x01hi\n" in messages(connect(direct, "", f"nodes/{node}/proxy"))
head = connect(
    "exec?stdin=1&stdout=1&command=head&command=-1", "v4.base64.channel.k8s.io"
)
head.send("0" + base64.b64encode(b"hi\n").decode())
_, output, verdict = messages(head)
assert output == b"1aGkK" and b'"Success"' in base64.b64decode(verdict[1:])

assert b"".join(messages(connect("log", "binary.k8s.io"))) == b"one\ntwo\n"
encoded = messages(connect("log?tailLines=1", "base64.binary.k8s.io"))
assert b"".join(map(base64.b64decode, encoded)) == b"two\n"

for websockets in ["true", "false"]:
    terminal, inner = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 31, 101, 0, 0))
    script = (
        "until stty size | grep '31 101'; do sleep 0.1; done; read word; exit $word"
    )
    kubectl = subprocess.Popen(
        ["kubectl", "exec", "-it", "shell", "--", "sh", "-c", script],
        stdin=inner,
        stdout=inner,
        stderr=inner,
        env={**os.environ, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets},
    )
    read_until(terminal, b"31 101\r\n")
    os.write(terminal, b"5\r")
    assert kubectl.wait() == 5

# A command outlives its client, unless it then writes without end.
orphan = connect("exec?stdin=1&stdout=1&command=sh", "")
orphan.send_binary(b"\0echo $$; cat; sleep 2; touch /late; exec yes\n")
pid = int(next(message[1:] for message in messages(orphan) if message[1:]))
orphan.close()
wait = f"while [ -e /proc/{pid} ]; do sleep 0.1; done; ls /late"
subprocess.run(["kubectl", "exec", "shell", "--", "sh", "-c", wait], check=True)

# Each of these must end its own session, and nothing else.
seeded = random.Random(1)
blocks = [zlib.compress(bytes(8 << 20)), zlib.compress(b"\xff" * 12), b"junk", b""]
opens = [b"\0\0\0\1" + bytes(6) + block for block in blocks]
frames = [b"\x80\3\0\1" + len(body).to_bytes(4, "big") + body for body in opens]
frames += [b"\x80\3\0\1\0\xff\xff\xff", b"\x80\3\0\3\0\0\0\1\0"]
frames += [b"\xff" + seeded.randbytes(40) for _ in range(5)]
for frame in frames:
    tunnel = connect("portforward", "SPDY/3.1+portforward.k8s.io")
    tunnel.send_binary(frame)
    assert list(messages(tunnel)) == []

cat = connect("exec?stdin=1&stdout=1&tty=1&command=head&command=-1", "")
for junk in [b"", b"\xff", b"\x09x", b"\x04{]}", b'\x04{"Width":-1}', b"\0ok\n"]:
    cat.send_binary(junk)
assert b"ok" in b"".join(message[1:] for message in messages(cat))
