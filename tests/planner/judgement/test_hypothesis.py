"""The exact chance of packet counts, against enumerating every way of meeting the losses."""

import math
import random
from itertools import product

import numpy as np
import pytest

from planner.judgement.causes import KINDS, Cause
from planner.judgement.count_model import CountModel, Habits
from planner.judgement.evidence import Evidence
from planner.judgement.hypothesis import Hypothesis
from planner.measurements.observations import Journey
from planner.measurements.probes import Probe
from planner.network.parts import arc
from planner.parameters import Parameters
from tests.support.networks import RING, network

TOPOLOGY = network(RING)
ONE_WAY = next(kind for kind in KINDS if kind.name == "lossy-direction")
ARCS = [arc(link.name, link.ends[1]) for link in TOPOLOGY.links.values()][:3]
PARAMETERS = Parameters(escape=0)


def model_of(counts):
    """Each probe is its chance of crossing each direction, and its sent and answered packets."""
    observations = [
        Journey("s", "ping", Probe("::1", flow=n), "a", (leg,), (), gentle=True).observed(*packets)
        for n, (leg, *packets) in enumerate(counts)
    ]
    return CountModel(Evidence(TOPOLOGY, observations, PARAMETERS), 1, Habits())


def given(model, causes):
    return Hypothesis(model, causes, np.ones(len(model.weight), np.bool_))


def random_model(rng):
    legs = [{way: rng.choice([0.25, 0.5, 1]) for way in rng.sample(ARCS, 2)} for _ in range(6)]
    return model_of((leg, 12, rng.randint(4, 10)) for leg in legs)


def enumerated(model, causes):
    total = 0
    for seen, weight, hazard in zip(
        model.evidence.observations, model.weight, model.background_hazard, strict=True
    ):
        chance = 0
        for met in product([False, True], repeat=len(causes)):
            pairs = list(zip(causes, met, strict=True))
            prior = math.prod(abs(m - 1 + seen.chance_of(c.name)) for c, m in pairs)
            passed = math.exp(-hazard) * math.prod(1 - c.loss * m for c, m in pairs)
            chance += prior * (passed**seen.answered * (1 - passed) ** seen.lost) ** weight
        total += math.log(chance)
    return total


@pytest.mark.parametrize("seed", range(20))
def test_the_odds_of_two_sets_of_losses(seed):
    rng = random.Random(seed)
    model = random_model(rng)
    sets = [[Cause(ONE_WAY, way, rng.uniform(0.1, 0.5)) for way in ARCS] for _ in range(2)]
    first, second = (given(model, causes).log_chances().sum() for causes in sets)
    expected = enumerated(model, sets[0]) - enumerated(model, sets[1])
    assert first - second == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_the_gain_of_one_more_loss(seed):
    rng = random.Random(seed)
    model = random_model(rng)
    *present, added = (Cause(ONE_WAY, way, rng.uniform(0.1, 0.5)) for way in ARCS)
    [[gain]] = given(model, present).gains(model.pairs_of(added), 1, np.array([added.loss]))
    expected = enumerated(model, [*present, added]) - enumerated(model, present)
    assert gain == pytest.approx(expected, abs=0.01)


def test_two_losses_in_a_row_are_fitted_apart():
    near, far = ARCS[:2]
    model = model_of([({near: 1}, 1000, 800), ({near: 1, far: 1}, 1000, 400)])
    fitted = given(model, [Cause(ONE_WAY, way, 0.3) for way in (near, far)]).refitted()
    assert [cause.loss for cause in fitted] == pytest.approx([0.2, 0.5], abs=0.01)
