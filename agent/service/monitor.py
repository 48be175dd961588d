"""One round of the service, from packets to stored incidents and posted alerts."""

import logging
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from agent.alerts.outbox import Outbox
from agent.backends import Backend
from agent.incidents.silences import Maintenance
from agent.incidents.tracker import Change, Tracker
from agent.round.run import Round, run_round
from agent.service.node_figures import NodeFigures, figures_after
from agent.settings.config import Config, in_force
from agent.sharing.session import Sharing
from agent.store import Store, StoreError
from agent.store.recorder import Recorder
from agent.store.records import Incident, Knowledge, now
from agent.text.alerts import headline
from agent.topology.source import TopologySource
from planner.judgement.across_rounds import Pool
from planner.judgement.result import Fault, Result
from planner.judgement.verdict import Verdict
from planner.parameters import Parameters

log = logging.getLogger(__name__)

KEPT_PROBES = 50
"""For an incident: this many probes that accuse it, and as many that clear its surroundings."""
SAVE_DELAYS_EVERY = 10
"""Rounds."""


@dataclass(frozen=True)
class Snapshot(Verdict):
    """A finished round's verdict, in the light of peers and earlier rounds. It never changes."""

    at: datetime


class Monitor:
    """Runs the service's rounds. Call it from one thread at a time, and read it from any."""

    def __init__(
        self, config: Config, source: TopologySource, recorder: Recorder, outbox: Outbox
    ) -> None:
        self.config = config
        self.source = source
        self.latest: Snapshot | None = None
        self.rounds: Counter[str] = Counter()
        self.packets: Counter[str] = Counter()
        self.nodes: dict[str, NodeFigures] = {}
        self.remeasure = True
        """Whether the next round tests again the routers that refused steering."""
        self.sharing: Sharing | None = None
        self._recorder = recorder
        self._outbox = outbox
        self._maintenance = Maintenance()
        with recorder.store() as store:
            self.knowledge = store.knowledge()
            recent = store.incidents(
                now() - timedelta(seconds=config.interval) * config.flap_rounds
            )
        self._tracker = Tracker(config, source.described.station, recent)
        self.open_incidents = self._tracker.open_incidents
        self._pool = self._new_pool()

    def configure(self, config: Config, source: TopologySource) -> None:
        """Take up a reloaded configuration and topology."""
        # Packets of another size or class may fare differently, so they cannot share a pool.
        unchanged = replace(config, alerts=()) == replace(self.config, alerts=())
        unchanged &= source is self.source
        self.config, self.source = config, source
        self._tracker.config, self._tracker.station = config, source.described.station
        if not unchanged:
            self._pool, self.remeasure = self._new_pool(), True

    def run_round(self, backend: Backend) -> None:
        """Probe and judge, update the incidents, store it all and post the alerts."""
        done = self._probe(backend)
        snapshot = Snapshot(done.topology, self._result_of(done), done.observations, now())
        changes = [] if snapshot.result.status == "unknown" else self._track_incidents(snapshot)
        self._record(snapshot, Knowledge(done.memory, done.parameters), changes)
        self._log(snapshot.result, changes)
        self._publish(snapshot)

    def _new_pool(self) -> Pool:
        size, loss = self.config.pool_rounds, self.config.pooled_loss
        return Pool(self.source.described, size, loss, map(_fault_of, self.open_incidents))

    def _probe(self, backend: Backend) -> Round:
        topology = self.source.topology
        remeasure, self.remeasure = self.remeasure, False
        known = {name for incident in self.open_incidents for name in incident.names}
        targets = self.sharing.begin_round(topology, known) if self.sharing else ()
        memory = self.knowledge.memory
        probe = partial(
            run_round,
            backend=backend,
            options=self.config.options,
            memory=memory.without_refusals() if remeasure else memory,
            parameters=self._parameters(),
            targets=targets,
            only_lasting_delay=True,
        )
        done = probe(topology)
        if any(fault.names.isdisjoint(known) for fault in done.result.faults):
            # A host whose name has just moved looks dead at its old address.
            self.source.refresh()
            if (moved := self.source.topology) is not topology:
                return probe(moved)
        return done

    def _parameters(self) -> Parameters:
        """The parameters in force. They are read anew, as an operator may have rolled them back."""
        learned = self.knowledge.parameters
        with suppress(StoreError), self._recorder.store() as store:
            learned = store.calibration().parameters
        return in_force(learned, self.config)

    def _awaits_peers(self, fault: Fault) -> bool:
        is_new = all(fault.names.isdisjoint(incident.names) for incident in self.open_incidents)
        return is_new and self.sharing is not None and self.sharing.team.awaits_opinion(fault)

    def _result_of(self, done: Round) -> Result:
        """The round's result, with what other stations and earlier rounds add to it."""
        result = self.sharing.end_round(done, self.config.interval) if self.sharing else done.result
        result = replace(result, notes=(*result.notes, *self.source.notes))
        if result.status == "unknown":
            return result
        return self._pool.add(Verdict(done.topology, result, done.observations), done.parameters)

    def _track_incidents(self, snapshot: Snapshot) -> list[Change]:
        at, faults, maintenance = snapshot.at, snapshot.result.faults, self._maintenance
        with suppress(StoreError), self._recorder.store() as store:
            maintenance.silences = store.silences(at)
        maintenance.update(at, faults, snapshot.topology)
        settled = [fault for fault in faults if not self._awaits_peers(fault)]
        return self._tracker.update(at, settled, snapshot.shows_repaired, maintenance.covers)

    def _record(self, snapshot: Snapshot, knowledge: Knowledge, changes: list[Change]) -> None:
        save = self._recorder.save
        with self._recorder.transaction():
            self._recorder.save_round(partial(_write_round, snapshot))
            if self._is_worth_saving(knowledge):
                save("knowledge", partial(Store.save_knowledge, knowledge=knowledge))
            for change in changes:
                incident = change.after
                save(("incident", incident.id), partial(Store.save_incident, incident=incident))
                if not change.before or change.before.worst != incident.worst:
                    probes = self._pool.reports_on(_fault_of(incident), snapshot, KEPT_PROBES)
                    write = partial(Store.save_incident_probes, id_=incident.id, probes=probes)
                    save(("probes", incident.id), write)
            notices = [notice for change in changes if (notice := change.notice)]
            self._outbox.post(notices, [i for i in self._tracker.open_incidents if i.announced])
        self.knowledge = knowledge

    def _is_worth_saving(self, knowledge: Knowledge) -> bool:
        """Usual delays move a little in every round, so by themselves they are seldom written."""
        but_for_delays = replace(knowledge.memory, delays=self.knowledge.memory.delays)
        is_due = self.rounds.total() % SAVE_DELAYS_EVERY == 0
        return is_due or replace(knowledge, memory=but_for_delays) != self.knowledge

    def _log(self, result: Result, changes: list[Change]) -> None:
        """Log only what is new, so that a quiet year leaves a quiet journal."""
        earlier = self.latest.result if self.latest else None
        if not earlier or (earlier.status == "unknown") != (result.status == "unknown"):
            level = logging.WARNING if result.status == "unknown" else logging.INFO
            log.log(level, "The verdict is %s, on %d packets.", result.status, result.packets.sent)
        said = {_without_numbers(note) for note in (earlier.notes if earlier else ())}
        for note in result.notes:
            if _without_numbers(note) not in said:
                log.warning("%s", note)
        for change in changes:
            incident = change.after
            if notice := change.notice:
                level = logging.INFO if incident.closed else logging.WARNING
                log.log(level, "%s (incident %s)", headline(notice), incident.id)
            elif not change.before:
                log.info("Silenced: %s (incident %s)", incident.element, incident.id)

    def _publish(self, snapshot: Snapshot) -> None:
        packets = snapshot.result.packets
        lost = packets.sent - packets.answered
        self.packets.update(answered=packets.answered, lost=lost, not_sent=packets.not_sent)
        self.rounds[snapshot.result.status] += 1
        self.open_incidents = self._tracker.open_incidents
        self.nodes = figures_after(snapshot, self.nodes)
        self.latest = snapshot


def _fault_of(incident: Incident) -> Fault:
    return Fault(**{name: getattr(incident, name) for name in Fault.__struct_fields__})


def _write_round(snapshot: Snapshot, store: Store) -> None:
    store.record_round(snapshot.result, snapshot.observations, origin="service", at=snapshot.at)


def _without_numbers(note: str) -> str:
    return re.sub(r"[\d,.]+", "", note)
