"""Two hosts on one machine: network namespaces with names of their own, joined by a cable and to nothing else."""

import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

_CABLE = "cable"


@dataclass(frozen=True)
class Host:
    address: str
    namespace: str | None = None

    @property
    def before(self):
        """The start of a command whose rest runs on this host."""
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.namespace]
        return ["ip", "netns", "exec", self.namespace, *named] if self.namespace else []

    def ip(self, *arguments):
        subprocess.run(["ip", "-netns", self.namespace, *arguments], check=True)

    def unplug(self):
        """Its packets vanish, and nobody is told that a connection has closed."""
        self.ip("link", "set", "dev", _CABLE, "down")


LOOPBACK = Host("127.0.0.1")


@contextmanager
def two_hosts():
    """They share this machine's files, as hosts share a network file system."""
    first, second = hosts = [Host(f"10.213.0.{n}", f"fusion-{uuid.uuid4().hex[:8]}") for n in (1, 2)]
    with ExitStack() as removal:
        for host in hosts:
            add = ["ip", "netns", "add", host.namespace]
            if not shutil.which("ip") or subprocess.run(add, capture_output=True).returncode:
                pytest.skip("network namespaces need iproute2, and root")
            removal.callback(subprocess.run, ["ip", "netns", "delete", host.namespace], check=True)
        try:
            first.ip("link", "add", "name", _CABLE, "type", "veth", "peer", "name", _CABLE, "netns", second.namespace)
        except subprocess.CalledProcessError:
            pytest.skip("this kernel has no veth devices")
        for host in hosts:
            host.ip("address", "add", f"{host.address}/30", "dev", _CABLE)
            for device in ("lo", _CABLE):
                host.ip("link", "set", "dev", device, "up")
        yield first, second
