"""Each probe's outcomes over time: the stages of one round, or blocks of many rounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from planner.measurements.observations import Journey, Observation
from planner.measurements.probes import Outcome, Probe, sum_errors


@dataclass(slots=True)
class _Series:
    journey: Journey
    outcomes: tuple[Outcome, ...]
    late: int = 0
    total: Observation | None = None
    """Kept until the journey or an outcome changes."""


class Counts:
    """The outcomes of each probe by time. A probe that is sent gently counts apart."""

    def __init__(self) -> None:
        self._series: dict[tuple[Probe, bool], _Series] = {}
        self.times: list[float] = []
        """Those of the outcomes, in the order of adding: the wall clock may step."""

    def add(self, journey: Journey, outcome: Outcome) -> None:
        """Count an outcome, as one with the probe's last if they have the same time."""
        if not self.times or self.times[-1] != outcome.at:
            self.times.append(outcome.at)
        key, outcome = (journey.probe, journey.gentle), _as_counted(journey.probe, outcome)
        if not (series := self._series.get(key)):
            self._series[key] = _Series(journey, (outcome,))
            return
        *earlier, last = series.outcomes
        newest = [_sum([last, outcome])] if last.at == outcome.at else [last, outcome]
        series.outcomes = (*earlier, *newest)
        series.journey, series.total = journey, None

    def add_late(self, probe: Probe, late: Outcome) -> None:
        """Count replies in place of the lost packets of their time, if those were counted here."""
        late = _as_counted(probe, late)
        for series in filter(None, (self._series.get((probe, gentle)) for gentle in (False, True))):
            if any(each.at == late.at for each in series.outcomes):
                found = replace(late, lost=-late.sent)
                series.outcomes = tuple(
                    _sum([each, found]) if each.at == late.at else each for each in series.outcomes
                )
                series.late, series.total = series.late + late.answered, None

    def restart_if_moved(self, journey: Journey) -> None:
        """Forget a probe's outcomes if they were of another path."""
        key = journey.probe, journey.gentle
        if (series := self._series.get(key)) and series.journey.legs != journey.legs:
            del self._series[key]

    def forget_before(self, at: float) -> None:
        """Forget the outcomes of earlier times."""
        self.times = [each for each in self.times if each >= at]
        for series in self._series.values():
            series.outcomes = tuple(each for each in series.outcomes if each.at >= at)
            series.total = None
        self._series = {key: series for key, series in self._series.items() if series.outcomes}

    def forget_across(self, parts: set[str]) -> None:
        """Forget the probes that may cross any of these parts."""
        self._series = {key: s for key, s in self._series.items() if not s.journey.crosses(parts)}

    def revise_journeys(self, journey_of: Callable[[Probe], Journey | None]) -> None:
        """Take up what is now believed of each probe's path, where anything is."""
        for (probe, gentle), series in self._series.items():
            journey = journey_of(probe) or series.journey
            journey = replace(journey, gentle=True) if gentle else journey
            if journey is not series.journey:
                series.journey, series.total = journey, None

    def timelines(self) -> Iterator[tuple[Journey, Sequence[Outcome]]]:
        """Each probe with its outcomes, oldest first."""
        return ((series.journey, series.outcomes) for series in self._series.values())

    def observations(self) -> list[Observation]:
        """Each probe of which packets were sent, with all its outcomes together."""
        totals = []
        for series in self._series.values():
            series.total = series.total or _observation(series)
            totals.append(series.total)
        return [each for each in totals if each.sent]


def _as_counted(probe: Probe, outcome: Outcome) -> Outcome:
    """The outcome in which a hop-limited packet that expired is an answered one."""
    if not probe.ttl:
        return outcome
    errors = tuple(error for error in outcome.errors if error.kind != "time-exceeded")
    return replace(outcome, answered=outcome.answered + outcome.expired, errors=errors)


def _observation(series: _Series) -> Observation:
    total = _sum(series.outcomes)
    rtts = total.rtts
    return series.journey.observed(
        total.sent,
        total.answered,
        late=series.late,
        errors=total.errors,
        rtt=median(rtts) if rtts else None,
        rtt_min=min(rtts) if rtts else None,
        rtt_max=max(rtts) if rtts else None,
        reply_ttl=total.reply_ttl,
        at=total.at,
    )


def _sum(outcomes: Sequence[Outcome]) -> Outcome:
    """One outcome with the sent packets of all, and the latest time and reply hop limit."""
    total = outcomes[0]
    for later in outcomes[1:]:
        total = Outcome(
            answered=total.answered + later.answered,
            lost=total.lost + later.lost,
            errors=sum_errors(total.errors + later.errors) if later.errors else total.errors,
            reply_ttl=later.reply_ttl or total.reply_ttl,
            rtts=total.rtts + later.rtts,
            at=later.at,
        )
    return total
