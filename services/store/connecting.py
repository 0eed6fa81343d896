"""Connects to NATS, and checks that the server will do."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from urllib.parse import urlsplit

import msgspec
import nats.errors
from nats.aio.client import RawCredentials

from domain.errors import SetupError, Unavailable
from services.settings.environment import NatsFiles
from services.store.broker import MAX_PAYLOAD, Broker, JetStreamError
from services.store.nats_client import NatsClient
from services.telemetry import log

OLDEST_VERSION = (2, 10)
OLDEST_IN_A_CLUSTER = (2, 10, 23)  # earlier ones let two racing writers win
ELECTION_PATIENCE_S = 45
NO_JETSTREAM = (10039, 10076)
# Each server's JetStream settings, which config/nats/accounts.conf lets us ask for.
SETTINGS_SUBJECT = "letopis.servers"
SETTINGS_PATIENCE_S = 0.3


@asynccontextmanager
async def connect(
    url: str, files: NatsFiles | None = None, *, needs_jetstream: bool = True
) -> AsyncIterator[Broker]:
    client = await _dial(url, files or NatsFiles())
    try:
        broker = Broker(client)
        await _check_server(broker, needs_jetstream)
        yield broker
    finally:
        with suppress(nats.errors.Error, OSError):
            await client.close()


async def _dial(url: str, files: NatsFiles) -> NatsClient:
    client, servers = NatsClient(), [each.strip() for each in url.split(",")]
    errors: list[str] = []
    tls = _tls(files)
    creds = _credentials(files.creds) if files.creds else None

    async def on_error(error: Exception) -> None:
        if client.is_connected and not client.is_probing:
            log.warning("NATS reported an error", reason=str(error))
        # A server that refuses a password may hang up before its reason has been read.
        hung_up = isinstance(error, ConnectionResetError | BrokenPipeError)
        refused = hung_up or "Authorization" in str(error)
        errors[:] = ["it refused us; check the user and password" if refused else str(error)]

    async def on_disconnect() -> None:
        if not client.is_closed:
            log.warning("NATS is disconnected; reconnecting")

    try:
        hosts = ", ".join(urlsplit(each).netloc.rpartition("@")[2] for each in servers)
        await client.connect(
            [*servers],
            name="letopis",
            tls=tls,
            user_credentials=creds,
            error_cb=on_error,
            disconnected_cb=on_disconnect,
            max_reconnect_attempts=2,
            reconnect_time_wait=1,
            ping_interval=2,
        )
    except nats.errors.Error, OSError, ValueError:
        if not errors:
            raise SetupError("NATS_URL must read nats://user:password@host:port.") from None
        reason = errors[0] or "it did not answer"
        raise SetupError(f"Cannot use the NATS at NATS_URL ({hosts}): {reason}") from None
    client.options["max_reconnect_attempts"] = -1  # the start gives up; a running Letopis never
    return client


async def _check_server(broker: Broker, needs_jetstream: bool) -> None:
    version = broker.client.connected_server_version
    found = version.major, version.minor, version.patch
    if found < (oldest := OLDEST_IN_A_CLUSTER if broker.client.is_clustered else OLDEST_VERSION):
        shown, needed = (".".join(map(str, each)) for each in (found, oldest))
        raise SetupError(f"nats-server {shown} is too old: {needed} or later is needed.")
    if broker.client.max_payload < MAX_PAYLOAD:
        raise SetupError("The NATS server's max_payload is too small: 1 MiB or more is needed.")
    if not needs_jetstream:
        return
    try:
        await patiently(broker, partial(broker.api, "INFO"))
    except Unavailable as error:
        if broker.client.is_clustered:
            raise SetupError(f"The NATS cluster's JetStream cannot be used. {error}") from None
        raise SetupError("The NATS server has no JetStream for this user: turn it on.") from None


async def patiently[T](broker: Broker, step: Callable[[], Awaitable[T]]) -> T:
    """A cluster that is starting, or has lost a node, first has to choose its leaders."""
    until = monotonic() + ELECTION_PATIENCE_S * broker.client.is_clustered
    while True:
        try:
            return await step()
        except Unavailable as error:
            if monotonic() > until or (
                isinstance(error, JetStreamError) and error.code in NO_JETSTREAM
            ):
                raise
            await asyncio.sleep(0.5)


async def report_unsynced_servers(broker: Broker) -> None:
    """Such a server acknowledges a charge up to two minutes before it is on disk."""
    subscription = await broker.client.subscribe(broker.client.new_inbox())
    await broker.client.publish(SETTINGS_SUBJECT, reply=subscription.subject)
    synced: dict[str, bool] = {}
    with suppress(nats.errors.Error, msgspec.DecodeError, LookupError, TypeError):
        while True:
            answer = await subscription.next_msg(SETTINGS_PATIENCE_S if synced else 2)
            found = msgspec.json.decode(answer.data)
            synced[found["server"]["name"]] = bool(found["data"]["config"].get("sync_always"))
            if not broker.client.is_clustered:
                break
    await subscription.unsubscribe()
    remedy = "Without `sync_interval: always`, a crash of its machine can lose charges."
    if not synced:
        log.warning(f"The NATS server does not say whether it syncs its writes. {remedy}")
    for name in [name for name, is_synced in synced.items() if not is_synced]:
        log.warning(f"A NATS server does not sync its writes. {remedy}", server=name)


def _credentials(path: Path) -> RawCredentials:
    text = path.read_text(errors="replace")  # and so without the line ends of Windows
    if not re.search(
        r"NATS USER JWT-+\n[\w.-]+\n.*USER NKEY SEED-+\nSU[A-Z2-7]{56}\n", text, re.DOTALL
    ):
        raise SetupError("NATS_CREDS must be a credentials file, with a user's JWT and seed.")
    return RawCredentials(text)


def _tls(files: NatsFiles) -> ssl.SSLContext | None:
    if not (files.ca or files.cert):
        return None
    try:
        context = ssl.create_default_context(cafile=files.ca)
        if files.ca:  # a home-made authority often lacks the extensions that RFC 5280 asks for
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if files.cert:
            context.load_cert_chain(files.cert, files.key, password="")
    except OSError:
        message = (
            "NATS_CA, NATS_CERT and NATS_KEY must be PEM files, and the key the certificate's."
        )
        raise SetupError(message) from None
    return context
