"""A suspect's candidates, as a result names them."""

from collections.abc import Sequence

from planner.judgement.evidence import Evidence
from planner.judgement.result import Candidate
from planner.judgement.suspect import Suspect
from planner.measurements.observations import Observation
from planner.network.parts import arc, element_of
from planner.network.topology import Link


def candidates_of(suspect: Suspect, evidence: Evidence) -> tuple[Candidate, ...]:
    """Likeliest first. Among equals a link leads: links fail more, and all stations must agree."""
    unordered = (_candidate(evidence, suspect, name) for name in suspect.candidates)
    return tuple(sorted(unordered, key=lambda c: (-round(c.probability, 3), c.kind, c.name)))


def _candidate(evidence: Evidence, suspect: Suspect, name: str) -> Candidate:
    topology = evidence.topology
    cause, probability = suspect.likeliest_in(name), round(suspect.candidates[name], 4)
    noun = cause.kind.parts.noun
    if not (link := topology.links.get(name)):
        members = set(map(element_of, cause.parts(topology))) - {name}
        return Candidate(noun, name, probability, members=tuple(sorted(members)))
    toward = suspect.one_way_toward(link)
    if not (toward and _shows_direction(evidence.observations, link, toward)):
        return Candidate(noun, name, probability, link.ends)
    return Candidate(noun, name, probability, link.ends, (link.other_end(toward), toward))


def _shows_direction(observations: Sequence[Observation], link: Link, toward: str) -> bool:
    """Whether some probe surely crosses the other way, and some surely crosses one way only.

    Equal-cost answers prove neither, since many routers hash them back the way that they came.
    """
    lossy, other = arc(link.name, toward), arc(link.name, link.other_end(toward))
    chances = {(seen.chance_of(lossy), seen.chance_of(other)) for seen in observations}
    is_crossed_one_way = not chances.isdisjoint([(1, 0), (0, 1)])
    return is_crossed_one_way and any(chance == 1 for _, chance in chances)
