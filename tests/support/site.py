"""A service on a simulated network, with a real database and a real webhook receiver."""

import json
import shutil
import socket
import time
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import pytest
import requests
import yaml
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from agent.round.warm_up import load_kernels
from agent.service.lifecycle import Service
from agent.settings.config import load_config
from agent.store import Store
from agent.testbed.faults import parse_faults
from agent.testbed.scenario import Scenario
from agent.testbed.simulator import SimulatedBackend
from agent.topology.writer import topology_yaml

REPOSITORY = Path(__file__).parents[2]

# A ring a-b-c, so that each of its links can be told from its ends, and two branches.
CAMPUS = "s-a a-b b-c a-c b-gw gw-h1 gw-h2 c-d d-e"


def eventually(condition, seconds=60):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Hook(ThreadingHTTPServer):
    """A webhook receiver that keeps the bodies it accepts. Set `status` to make it refuse."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _HookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status = 200
        self.requests = []
        self.bodies = []
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Say nothing, since a killed agent leaves half a request."""

    @property
    def events(self):
        """Each accepted alert's element, and whether it opened or closed."""
        return [(body["element"], "closed" if body["closed"] else "opened") for body in self.bodies]


class _HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        self.server.requests.append((self.path, self.headers))
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Site:
    """An operator's folder, and the network that it describes."""

    def __init__(self, folder, topology, seed=0, **keys):
        self.topology = topology
        self.config_path = folder / "hopblame.yaml"
        self.topology_path = folder / "network.yaml"
        self.database = folder / "hopblame.db"
        self.topology_path.write_text(topology_yaml(topology))
        self._keys = {"topology": "network.yaml", "listen": "127.0.0.1:0"}
        self.configure(**keys)
        options = load_config(self.config_path).options
        self.backend = SimulatedBackend(Scenario(topology), options, seed)
        self.service = None

    def configure(self, **keys):
        self._keys |= keys
        self.config_path.write_text(yaml.safe_dump(self._keys, sort_keys=False))

    def stage(self, *specs, **habits):
        """Replace the network's faults, and any other fields of its scenario."""
        faults = tuple(parse_faults(specs, self.topology))
        self.backend.scenario = replace(self.backend.scenario, faults=faults, **habits)

    @contextmanager
    def running(self, resolver=None):
        """The service, whose rounds happen only when `rounds` is called."""
        load_kernels()
        with Service(self.config_path, lambda _: nullcontext(self.backend), resolver) as service:
            self.service = service
            yield service

    @contextmanager
    def serving(self):
        """The queue of control requests to a service whose rounds happen on the schedule."""
        requests_ = SimpleQueue()
        with self.running() as service:
            thread = Thread(target=service.serve, args=(requests_,))
            thread.start()
            try:
                yield requests_
            finally:
                requests_.put("stop")
                thread.join()

    def rounds(self, count, *specs):
        """Run this many rounds with these faults and no others."""
        self.stage(*specs)
        for _ in range(count):
            self.service.run_round()
            self.backend.clock += self.service.config.interval

    def rounds_until(self, condition, *specs, limit):
        """How many rounds it takes for the open incidents to meet a condition."""
        for count in range(1, limit + 1):
            self.rounds(1, *specs)
            if condition(self.service.monitor.open_incidents):
                return count
        raise AssertionError(f"not within {limit} rounds")

    def delivered(self):
        """Wait until the outbox is empty."""
        eventually(lambda: not any(self.metric("hopblame_alerts_waiting").values()))

    def incidents(self):
        with Store(self.database, read_only=True) as store:
            return store.incidents()

    def get(self, path):
        return requests.get(self.service.url + path, timeout=60)

    def problems(self):
        """What `/healthz` says is wrong, by check."""
        return self.get("/healthz").json()["problems"]

    def metric(self, name):
        """Each series' value, under its label values."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {tuple(each.labels.values()): each.value for each in samples if each.name == name}


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@contextmanager
def stopped_afterwards(process):
    """The process, which is killed at the exit."""
    with process:
        try:
            yield process
        finally:
            process.kill()
