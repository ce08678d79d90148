"""Clusters of real processes on loopback."""

import contextlib
import json

from processes import ANY_PORT, Background, grpcurl, wait_until


class UpCluster(Background):
    """`cleave up`."""

    def __init__(self, folder, workers, *flags):
        arguments = ["--workers", workers, "--threads", 1, "--device", "cpu", "--listen", ANY_PORT]
        super().__init__(folder, "up", *arguments, "--data", folder / "data", "--json", *flags)

    def wait_until_ready(self):
        announcement = self.announcement()
        self.address = announcement["address"]
        self.daemons = {daemon["name"]: daemon for daemon in announcement["daemons"]}
        return self


class ServedCluster(contextlib.ExitStack):
    """Daemons started one by one with `cleave serve`, so that each can be killed and restarted."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._addresses = {}
        self.daemons = {}
        self.announcements = {}

    @property
    def address(self):
        return self._addresses["coordinator"]

    def start(self, name, *flags):
        """Starts "ROLE", "ROLE-PAIR" or "store-SHARD", where it listened before if it has run.

        `flags` take the place of the defaults.
        """
        role, _, suffix = name.partition("-")
        defaults = {"--listen": self._addresses.get(name, ANY_PORT), "--metrics": "off"}
        if role != "coordinator":
            defaults["--coordinator"] = self.address
        if role in ("coordinator", "store"):
            defaults["--data"] = self._folder / name
        else:
            defaults |= {"--pair": suffix, "--threads": 1, "--device": "cpu"}
        if role == "store" and suffix:
            defaults["--shard"] = suffix
        for flag, value in defaults.items():
            if flag not in flags:
                flags += (flag, value)
        self.daemons[name] = self.enter_context(Background(self._folder, "serve", role, *flags))
        self.announcements[name] = self.daemons[name].announcement()
        self._addresses[name] = self.announcements[name]["address"]
        if role != "coordinator":
            self.wait_for_lease(name)

    def wait_for_lease(self, name):
        def is_registered():
            reply = json.loads(grpcurl(self.address, "cleave.v1.MembershipService/ListDaemons"))
            pids = [int(daemon["pid"]) for daemon in reply.get("daemons", [])]
            return self.daemons[name].process.pid in pids

        wait_until(is_registered, f"{name} to register")
