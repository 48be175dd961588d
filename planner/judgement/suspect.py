"""One fault of an explanation, and the other causes that could stand in for it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from planner.judgement.causes import Cause
from planner.judgement.thresholds import CANDIDATE_MASS, DISMISSED, RULED_OUT
from planner.measurements.incidence import Indexes
from planner.network.parts import arc
from planner.network.topology import Link


@dataclass(frozen=True)
class Suspect:
    """One fault of the best explanation, given that the rest of that explanation holds."""

    log_odds: dict[Cause, float]
    """Of each cause that could account for the same losses, against none. Likeliest first."""
    own_failures: Indexes
    """The observations whose losses it alone accounts for."""
    explained: Indexes
    """Those too that it shares with other causes."""
    delivery: float
    """The share of its own failed probes' packets that the other causes let through."""
    needed: float
    """The log odds at which it is reported."""
    follows_pace: bool
    """Whether its losses vanished at a gentler pace, so that a policer is to blame."""

    @cached_property
    def elements(self) -> set[str]:
        """The names of all those causes."""
        return {cause.element for cause in self.log_odds}

    @cached_property
    def rivals(self) -> list[str]:
        """The subjects of all causes that are still worth ruling out, likeliest first."""
        cutoff = max(self.log_odds.values()) - RULED_OUT
        return list(dict.fromkeys(c.element for c, odds in self.log_odds.items() if odds > cutoff))

    @property
    def has_rivals(self) -> bool:
        """Whether another element, or a harmless cause, has yet to be ruled out."""
        return len(self.rivals) > 1 or self._harmless_log_odds > self.fault_log_odds - RULED_OUT

    @cached_property
    def _harmless_log_odds(self) -> float:
        return _log_sum(odds for cause, odds in self.log_odds.items() if not cause.is_fault)

    @property
    def is_likely(self) -> bool:
        """Whether a fault is likelier than chance, and than a harmless cause."""
        return self.fault_log_odds > max(0.0, self._harmless_log_odds)

    @property
    def is_open(self) -> bool:
        """Whether it is likely, or is a proven loss that a rate limit explains little better."""
        is_proven = self.fault_log_odds >= self.needed and self.may_be_policing
        return self.is_likely or (bool(is_proven) and not self.is_dismissed)

    @property
    def is_dismissed(self) -> bool:
        """Whether a harmless cause is clearly likelier."""
        return self._harmless_log_odds > self.fault_log_odds + DISMISSED

    def without(self, elements: set[str]) -> "Suspect | None":
        """The suspect less the faults of these elements, unless one of them is its likeliest."""
        if self.likeliest.element in elements and self.is_likely:
            return None
        rest = {
            c: odds
            for c, odds in self.log_odds.items()
            if not (c.is_fault and c.element in elements)
        }
        return replace(self, log_odds=rest) if any(cause.is_fault for cause in rest) else None

    def one_way_toward(self, link: Link) -> str | None:
        """The end that the link's dropped packets were heading for, if only one direction drops."""
        whole = _log_sum(
            odds for cause, odds in self.log_odds.items() if cause.element == link.name
        )
        for end in link.ends:
            part = arc(link.name, end)
            one_way = _log_sum(odds for cause, odds in self.log_odds.items() if cause.name == part)
            if one_way - whole >= np.log(CANDIDATE_MASS):
                return end
        return None

    @cached_property
    def has_open_direction(self) -> bool:
        """Whether it is a link, and has yet to be shown to drop one way or both."""
        best = self.likeliest
        cutoff = self.log_odds[best] - DISMISSED
        close = (c for c, odds in self.log_odds.items() if c.is_fault and odds > cutoff)
        return len({cause.name for cause in close if cause.element == best.element}) > 1

    @cached_property
    def likeliest(self) -> Cause:
        """The likeliest fault of the likeliest candidate."""
        return self.likeliest_in(next(iter(self.candidates)))

    def likeliest_in(self, element: str) -> Cause:
        return next(each for each in self.log_odds if each.is_fault and each.element == element)

    @cached_property
    def fault_log_odds(self) -> float:
        """Of some fault, whichever it is."""
        return _log_sum(odds for cause, odds in self.log_odds.items() if cause.is_fault)

    @cached_property
    def candidates(self) -> dict[str, float]:
        """The fewest elements that hold 95% of the fault's probability, likeliest first."""
        shares: Counter[str] = Counter()
        for cause, odds in self.log_odds.items():
            if cause.is_fault:
                shares[cause.element] += np.exp(odds - self.fault_log_odds)
        chosen: dict[str, float] = {}
        for element, share in shares.most_common():
            # Equals stay together: dropping one would be an arbitrary acquittal.
            if sum(chosen.values()) >= CANDIDATE_MASS and share < 0.999 * min(chosen.values()):
                break
            chosen[element] = float(share)
        return chosen

    @cached_property
    def rate_limit(self) -> Cause | None:
        """The likeliest rate limit that could account for the same losses."""
        return next((cause for cause in self.log_odds if cause.kind.effect.by_pace), None)

    @cached_property
    def may_be_policing(self) -> str | None:
        """The router of that rate limit, while it is still a fair explanation."""
        limit = self.rate_limit
        is_fair = limit and self.log_odds[limit] > self.fault_log_odds - DISMISSED
        return limit.name if limit and is_fair else None

    @property
    def is_confirmed(self) -> bool:
        """Whether it is sure enough to report."""
        is_proven = self.fault_log_odds >= self.needed and self.is_likely
        return is_proven and not (self.may_be_policing or self.follows_pace)


def _log_sum(terms: Iterable[float]) -> float:
    return float(np.logaddexp.reduce(list(terms), initial=-np.inf))
