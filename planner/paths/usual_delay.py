"""One probe's usual round trip, and how long it has been above that.

The constants were fitted to public series of round trips. docs/accuracy.md has the method.
"""

from msgspec import Struct
from msgspec.structs import replace

from planner.measurements.round_trips import RttSummary

LASTING_ROUNDS = 5
"""Late rounds before the service believes a delay. Shorter spells are common."""
QUEUE_ROUNDS = 2
"""The same where it also varies within each round, as only a queue does."""
ADOPTED_AFTER = 4 * 3600
"""Seconds after which a steady rise is taken for a longer route that no trace shows."""

_LATE, _RAISED = 0.75, 0.35
"""Of the smallest delay looked for: the rise that is late, and the one that a spell begins with."""
_SPREADS = 2
_GAIN = 0.05
_CALM_ROUNDS = 3
_LOWER_ROUNDS = 12


class Spell(Struct, frozen=True, array_like=True):
    """Some rounds above the usual."""

    since: float
    """In seconds since 1970."""
    late_rounds: int = 0
    """Less one for each calm round, since a queue empties now and then."""
    calm_rounds: int = 0
    """In a row."""
    has_lasted: bool = False

    def after_calm(self) -> "Spell | None":
        """The spell after a round at the usual, unless that ends it."""
        late_rounds, calm_rounds = max(0, self.late_rounds - 1), self.calm_rounds + 1
        goes_on = calm_rounds < _CALM_ROUNDS
        return Spell(self.since, late_rounds, calm_rounds, self.has_lasted) if goes_on else None


class UsualDelay(Struct, frozen=True, array_like=True, omit_defaults=True):
    """In seconds. It holds for one route."""

    rtt: float
    hops: int | None = None
    last_hop: str | None = None
    """With `hops`, the route: how far the answers travel, and the address before the target."""
    spread: float = 0.0
    """The mean distance of a round's median from `rtt`."""
    rounds: int = 1
    lower_rounds: int = 0
    spell: Spell | None = None

    def holds_for(self, hops: int | None, last_hop: str | None) -> bool:
        """Whether the route is the same, as far as both are known."""
        pairs = (self.hops, hops), (self.last_hop, last_hop)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    def has_risen(self, seen: RttSummary, smallest: float) -> bool:
        """Whether these are late. Once a spell has lasted, a smaller rise keeps it going."""
        share = _RAISED if self.spell and self.spell.has_lasted else _LATE
        return seen.median - self.rtt > self._margin(share * smallest)

    def after(self, seen: RttSummary, smallest: float, now: float) -> "UsualDelay":
        """What is usual after one more round. A queue is never taken for usual."""
        rise, margin = seen.median - self.rtt, self._margin(_RAISED * smallest)
        if rise > margin or seen.varies_by(smallest):
            return self._raised(seen, smallest, now)
        calm = replace(self, spell=self.spell and self.spell.after_calm())
        if rise < -margin:
            has_fallen = self.lower_rounds + 1 >= _LOWER_ROUNDS
            lower = replace(calm, lower_rounds=self.lower_rounds + 1)
            return replace(calm, rtt=seen.median, lower_rounds=0) if has_fallen else lower
        rounds = min(self.rounds + 1, round(1 / _GAIN))
        rtt, spread = self.rtt + rise / rounds, self.spread + _GAIN * (abs(rise) - self.spread)
        return replace(
            calm, rtt=round(rtt, 6), spread=round(spread, 6), rounds=rounds, lower_rounds=0
        )

    def _raised(self, seen: RttSummary, smallest: float, now: float) -> "UsualDelay":
        spell, varies = self.spell or Spell(now), seen.varies_by(smallest)
        has_risen = self.has_risen(seen, smallest)
        is_settled = not varies and (spell.has_lasted or not has_risen)
        if is_settled and now - spell.since > ADOPTED_AFTER:
            return replace(self, rtt=seen.median, rounds=1, lower_rounds=0, spell=None)
        late_rounds = spell.late_rounds + (varies or has_risen)
        needed = QUEUE_ROUNDS if varies and has_risen else LASTING_ROUNDS
        spell = Spell(spell.since, late_rounds, 0, spell.has_lasted or late_rounds >= needed)
        return replace(self, lower_rounds=0, spell=spell)

    def _margin(self, seconds: float) -> float:
        return seconds + _SPREADS * self.spread
