"""What is remembered between rounds: the last good paths, and the network's habits."""

from collections.abc import Container, Mapping, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from planner.paths.hop_facts import Span
from planner.paths.usual_delay import UsualDelay

TRUSTED_FOR = 600
"""Seconds for which a path need not be traced again, which spares routers' answers."""
HELD_FOR = 14 * 86400
"""Seconds for which a path outlives its replacement, while one of its spans stays unseen."""


class KnownPath(Struct, frozen=True, kw_only=True):
    """The last good way to a target, or as much of its end as was measured."""

    spans: tuple[Span, ...]
    """From the station outward."""
    confirmed: float
    """When it was last measured, in seconds since 1970."""
    differs_since: float | None = None
    """Since when packets have gone another way."""


class PaceLimit(Struct, frozen=True):
    """The packets a second that a policer on the way is known to let through."""

    rate: float
    only_steered: bool


class PathMemory(Struct, frozen=True):
    """One station's paths by target. Hops are node names with a topology, or else addresses."""

    paths: dict[str, KnownPath] = {}
    steering: dict[str, bool] = {}
    """Whether each tested router honours source routes."""
    answering: frozenset[str] = frozenset()
    """The addresses of the routers and switches that answer probes."""
    mute: frozenset[str] = frozenset()
    """The addresses of those that forward, and answer neither probes nor traces."""
    switches: frozenset[str] = frozenset()
    """The nodes without a role that were seen to be switches."""
    gateway: str | None = None
    """The node that was seen to be the station's gateway."""
    first_flow: int = 0
    """The flows below this were given up, as a NAT held stale sessions for them."""
    pace_limit: PaceLimit | None = None
    delays: dict[str, UsualDelay] = {}
    """By address. After a space follow a steered probe's waypoints, or `expired` for a hop's."""

    @property
    def last_hops(self) -> dict[str, str]:
        """The hop before each target."""
        return {target: path.spans[-1].near for target, path in self.paths.items()}

    def is_due(self, target: str, now: float) -> bool:
        """Whether the path to a target is unknown, or too old to go by without a new trace."""
        path = self.paths.get(target)
        return not path or not 0 <= now - path.confirmed < TRUSTED_FOR

    def with_paths(
        self, measured: Mapping[str, Sequence[Span]], now: float, unseen: Set[Span] = frozenset()
    ) -> "PathMemory":
        """The memory with these paths, except where the old one holds an `unseen` span.

        A span that no packet takes any more may be dead, and a detour must not erase it.
        """
        paths = dict(self.paths)
        for target, spans in measured.items():
            old, new = paths.get(target), KnownPath(spans=tuple(spans), confirmed=now)
            # A trace of a few flows can miss a branch that is still there.
            if old and (set(new.spans) < set(old.spans) or not unseen.isdisjoint(old.spans)):
                paths[target] = _held(old, new)
            elif not old or old.spans != new.spans or self.is_due(target, now):
                paths[target] = new
        return replace(self, paths=paths)

    def with_steering(self, honours: Mapping[str, bool]) -> "PathMemory":
        return replace(self, steering={**self.steering, **honours})

    def without_refusals(self) -> "PathMemory":
        """The memory in which refusals of steering, and policers, have yet to be tested."""
        honouring = {name: True for name, does in self.steering.items() if does}
        return replace(self, steering=honouring, pace_limit=None)

    def limited_to(self, names: Container[str]) -> "PathMemory":
        """The memory of these targets and routers alone."""
        return replace(
            self,
            paths={name: path for name, path in self.paths.items() if name in names},
            steering={name: does for name, does in self.steering.items() if name in names},
        )


def _held(old: KnownPath, new: KnownPath) -> KnownPath:
    now = new.confirmed
    if not _has_left(old.spans, new.spans):
        return replace(old, confirmed=now, differs_since=None)
    since = old.differs_since or now
    return replace(old, differs_since=since) if now - since < HELD_FOR else new


def _has_left(old: Sequence[Span], new: Sequence[Span]) -> bool:
    """Whether a path takes a new step, and has not merely lost a branch or a hop's answer."""
    hops = {span.far for span in old}
    return any(span.far not in hops or not span.silent for span in set(new).difference(old))
