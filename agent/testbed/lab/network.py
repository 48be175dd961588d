"""Building a scenario's network, and keeping it in step with the faults."""

import json
import time
from contextlib import suppress
from functools import partial
from ipaddress import IPv6Address, ip_network
from pathlib import Path

from msgspec.structs import replace

from agent.testbed.address_plan import AddressPlan, check_fits_lab, namespace_name
from agent.testbed.addresses import of_family
from agent.testbed.lab import bridge, filters, ospf, route_tables, router
from agent.testbed.lab.habits import HabitWriter
from agent.testbed.lab.namespaces import on_each, run, run_batch
from agent.testbed.lab.queues import Queues
from agent.testbed.routing import Routing
from agent.testbed.scenario import Scenario, StagedFault


class LabNetwork:
    """A scenario's nodes and links, built as network namespaces and veth pairs.

    Make it only in namespaces of its own: it removes nothing that it builds.
    """

    def __init__(self, scenario: Scenario, with_ospf: bool) -> None:
        check_fits_lab(scenario.topology)
        if with_ospf:
            ospf.refuse_layer_2(scenario)
            topology = ospf.with_ospf_costs(scenario.topology)
            scenario = replace(scenario, topology=topology, rerouted=True)
        self._scenario = scenario
        self._with_ospf = with_ospf
        self._plan = AddressPlan(scenario.topology)
        self._nodes = nodes = list(scenario.topology.nodes)
        self._writers = {
            node: route_tables.RouteWriter(scenario, self._plan, node) for node in nodes
        }
        self._rulesets = dict.fromkeys(nodes, filters.NO_RULES)
        self._routes: dict[str, set[str]] = {node: set() for node in nodes}
        self._forwarding_entries: dict[str, set[str]] = {node: set() for node in self._plan.bridges}
        self._virtual_addresses: dict[str, set[str]] = {node: set() for node in nodes}
        self._bird_configurations = dict.fromkeys(nodes, "")
        self._routed_by: tuple[frozenset[str], tuple[StagedFault, ...]] | None = None
        self._queues = Queues(self._plan)
        self._build()

    def stage(self, faults: tuple[StagedFault, ...], now: float) -> None:
        """Put the faults that are active `now` in force, and return when routing has settled."""
        scenario = replace(self._scenario, faults=faults)
        rulesets = filters.rulesets(scenario, self._plan, now)
        changed = [node for node in self._nodes if rulesets[node] != self._rulesets[node]]
        on_each(changed, lambda node: run("nft", "-f", "-", feed=rulesets[node]))
        self._rulesets = rulesets
        if (routed_by := (scenario.avoided(now), scenario.wrong_routes(now))) != self._routed_by:
            self._route(Routing(scenario, *routed_by))
            self._routed_by = routed_by
        self._queues.stage(scenario, now)

    def _build(self) -> None:
        healthy = Routing(self._scenario)
        run_batch("ip", (f"netns add {namespace_name(node)}" for node in self._nodes))
        on_each(self._nodes, self._tune)
        run_batch("ip", router.veth_pairs(self._scenario, self._plan))
        on_each(self._nodes, self._configure_interfaces)
        on_each(self._nodes, self._await_interfaces)
        on_each(self._nodes, partial(self._load_habits, healthy))

    def _load_habits(self, routing: Routing, node: str) -> None:
        if ruleset := HabitWriter(self._scenario, self._plan, routing, node).ruleset():
            run("nft", "-f", "-", feed=ruleset)
        for ipv6 in self._plan.families if node in self._scenario.per_packet else ():
            run_batch("ip", route_tables.balancing_rules(), "-6" if ipv6 else "-4")

    def _tune(self, node: str) -> None:
        settings = router.settings(self._scenario, self._plan, node)
        if node in self._plan.bridges:
            settings |= bridge.SETTINGS
        for name, value in settings.items():
            # Older kernels lack some, and so does one without IPv6.
            with suppress(FileNotFoundError):
                Path("/proc/sys/net", name).write_text(str(value))

    def _configure_interfaces(self, node: str) -> None:
        interfaces = bridge.interfaces if node in self._plan.bridges else router.interfaces
        run_batch("ip", interfaces(self._plan, node))

    def _await_interfaces(self, node: str) -> None:
        """Wait for the links' queues to start and IPv6 addresses to work, which takes a moment."""
        # A bridge without ports never has a carrier.
        while self._plan.ports[node] and "NO-CARRIER" in run("ip", "-brief", "link"):
            time.sleep(0.01)
        addresses = of_family(self._scenario.topology.addresses_of(node), ipv6=True)
        awaited = set(map(IPv6Address, addresses))
        while awaited and awaited - _local_ipv6_addresses():
            time.sleep(0.01)

    def _route(self, routing: Routing) -> None:
        """Put these routes in force on every node."""
        tables = route_tables.tables_of(self._plan, routing)
        if self._plan.bridges or self._scenario.lans:
            self._switch(routing, tables)

        def install(node: str) -> None:
            writer, table = self._writers[node], tables[node]
            wanted = {
                *writer.connected(routing),
                *writer.remote(routing, table, self._with_ospf),
                *writer.missing(table),
                *writer.wrong(routing),
                *writer.balancing(routing, table),
            }
            _update("ip", "route", self._routes[node], wanted)
            if self._with_ospf:
                configured = ospf.configuration(self._plan, routing, node, writer.sources)
                if configured != self._bird_configurations[node]:
                    ospf.start_or_reload(node, configured)
                    self._bird_configurations[node] = configured

        on_each(self._nodes, install)
        if self._with_ospf:
            ospf.await_convergence(self._plan, tables)

    def _switch(self, routing: Routing, tables: dict[str, route_tables.Table]) -> None:
        """Install the virtual addresses, and the neighbour and forwarding entries for layer 2."""
        entries = bridge.forwarding_entries(self._plan, tables)

        def install(node: str) -> None:
            owners = routing.lans.virtual_owners
            virtual = {f"{ip_network(each)} dev lo" for each in owners if owners[each] == node}
            _update("ip", "address", self._virtual_addresses[node], virtual)
            run_batch("ip", self._writers[node].neighbours(routing, tables[node]))
            if node in entries:
                _update("bridge", "fdb", self._forwarding_entries[node], entries[node])

        on_each(self._nodes, install)


def _update(program: str, kind: str, installed: set[str], wanted: set[str]) -> None:
    """Turn a node's routes or other entries, and their record `installed`, into `wanted`."""
    removals = [f"{kind} delete {entry}" for entry in installed - wanted]
    additions = [f"{kind} add {entry}" for entry in wanted - installed]
    if removals or additions:
        run_batch(program, removals + additions)
    installed.clear()
    installed.update(wanted)


def _local_ipv6_addresses() -> set[IPv6Address]:
    routes = json.loads(
        run("ip", "-json", "-6", "route", "show", "table", "local", "type", "local")
    )
    return {IPv6Address(route["dst"]) for route in routes}
