"""One class for each kind of receiver. No error that leaves here holds a URL or a token."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
import requests

from agent.errors import HopblameError
from agent.settings.config import ReceiverConfig, is_http_url
from agent.store.records import Incident, Notice, now
from agent.text.alerts import details, headline
from agent.text.verdict import describe
from planner.judgement.causes import MODES

TIMEOUT_SECONDS = 10
ALERT_LEASE = timedelta(hours=24)
"""How long Alertmanager keeps an alert firing without news. It must outlast a dead agent."""

_REJECTED = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
}

# Both libraries write URLs and tokens to their logs.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False


class DeliveryError(Exception):
    """The receiver did not take the message."""


class AlertRejectedError(DeliveryError):
    """The receiver works, but objects to this one message."""


class Receiver:
    """A destination for alerts."""

    def send(self, notice: Notice) -> None:
        """Deliver a notice, or raise `DeliveryError`."""
        raise NotImplementedError

    def remind(self, incidents: Sequence[Incident]) -> None:
        """Repeat what is open, if this kind of receiver would otherwise forget."""


class _HttpReceiver(Receiver):
    def __init__(self, config: ReceiverConfig) -> None:
        self._url = config.url.reveal()
        if not is_http_url(self._url):
            raise HopblameError(f"the secret of {config.name!r} must be one http or https URL")
        self._headers = {"Content-Type": "application/json", "User-Agent": "hopblame"}
        if config.token:
            token = config.token.reveal()
            if not (token and token.isascii() and token.isprintable()):
                raise HopblameError(f"the token of {config.name!r} must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def _post(self, url: str, body: object) -> None:
        try:
            # Following a redirect would turn the POST into a GET, and lose the alert unseen.
            with requests.post(
                url,
                msgspec.json.encode(body),
                headers=self._headers,
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
        except (OSError, ValueError) as error:
            raise DeliveryError(_without_url(error)) from None
        if not 200 <= status < 300:
            kind = AlertRejectedError if status in _REJECTED else DeliveryError
            raise kind(f"it answered HTTP {status}")


class Webhook(_HttpReceiver):
    """A URL that is sent each incident as JSON, when it opens, changes or closes."""

    def send(self, notice: Notice) -> None:
        self._post(self._url, notice.incident)


class Alertmanager(_HttpReceiver):
    """A Prometheus Alertmanager, through version 2 of its API."""

    def send(self, notice: Notice) -> None:
        # Labels are an alert's identity, so a change ends one alert and starts another.
        ended = [_alert(notice.previous, now())] if notice.previous else []
        self._post_alerts([*ended, _alert(notice.incident, notice.incident.closed)])

    def remind(self, incidents: Sequence[Incident]) -> None:
        if incidents:
            self._post_alerts([_alert(incident, None) for incident in incidents])

    def _post_alerts(self, alerts: list[dict[str, object]]) -> None:
        url = urlsplit(self._url)
        path = url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        self._post(url._replace(path=path).geturl(), alerts)


class Apprise(Receiver):
    """Slack, mail and whatever else an apprise URL can name."""

    def __init__(self, config: ReceiverConfig) -> None:
        import apprise

        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="hopblame"))
        # One service for each receiver, so that a retry never repeats a message to another.
        if not self._apprise.add(config.url.reveal()) or len(self._apprise) != 1:
            raise HopblameError(f"{config.name!r} must be one URL that apprise understands")

    def send(self, notice: Notice) -> None:
        incident = notice.incident
        gravity = "failure" if incident.status == "down" else "warning"
        kind = "success" if incident.closed else gravity
        if not self._apprise.notify(details(incident), headline(notice), kind, body_format="text"):
            raise DeliveryError("apprise could not deliver; try its URL with `apprise -vv`")


def open_receiver(config: ReceiverConfig) -> Receiver:
    """The configured receiver. Raises `HopblameError` if a secret is missing or malformed."""
    kinds = {"webhook": Webhook, "alertmanager": Alertmanager, "apprise": Apprise}
    receiver: Receiver = kinds[config.kind](config)
    return receiver


def _alert(incident: Incident, ended: datetime | None) -> dict[str, object]:
    """An Alertmanager alert. No label names the station, so all stations raise the same one."""
    ends = ended or now() + ALERT_LEASE
    return {
        "labels": {
            "alertname": "NetworkFault",
            "element": incident.element,
            "severity": "critical" if MODES[incident.worst] == "down" else "warning",
        },
        "annotations": {
            "summary": describe(incident),
            "description": details(incident),
            "incident": incident.id,
            "station": incident.station,
            "flapping": str(incident.flapping).lower(),
        },
        "startsAt": min(incident.opened, ends, now()),
        "endsAt": ends,
    }


def _without_url(error: BaseException) -> str:
    """The system's own words from the root of the error, or else its kind."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
