"""What holds for the whole suite."""

import pytest

from agent.round.warm_up import load_kernels
from tests.support.site import Hook


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


def pytest_sessionstart(session):
    """Compile once, into the cache that the workers and the commands that they start all share."""
    load_kernels()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skip((yield), collector.config)


def _without_skip(report, config):
    if report.skipped and config.getoption("--no-skips") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Not run: {report.longrepr[-1]}"
    return report


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the run does not end by waiting for it alone."""
    items.sort(key=lambda item: item.name != "test_calibration_halves_the_errors_on_real_packets")
