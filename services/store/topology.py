"""Applies streams.yaml."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import yaml

from domain.errors import SetupError
from services.settings.environment import PACKAGE_ROOT
from services.store.broker import Broker, JetStreamError
from services.store.connecting import patiently

CLUSTER_REPLICAS = 3
STREAM_NOT_FOUND = 10059
_DURATIONS = {"max_age", "duplicate_window", "ack_wait", "inactive_threshold"}
_LIMITS = ("max_age", "max_msgs", "max_bytes", "max_msgs_per_subject")

Fields = dict[str, Any]


@cache
def _file() -> Fields:
    return dict(yaml.safe_load((PACKAGE_ROOT / "streams.yaml").read_bytes()))


def _in_nanoseconds(config: Fields) -> Fields:
    return {
        key: round(value * 1e9) if key in _DURATIONS else value for key, value in config.items()
    }


def inbox_partitions() -> int:
    destination = _file()["streams"]["INBOX"]["subject_transform"]["dest"]
    return int(re.findall(r"partition\((\d+),", destination)[0])


def is_acknowledged(consumer_kind: str) -> bool:
    return bool(_file()["consumers"][consumer_kind]["ack_policy"] != "none")


def stream_names() -> list[str]:
    return list(_file()["streams"])


def replicas_for(broker: Broker, configured: int | None) -> int:
    return configured or (CLUSTER_REPLICAS if broker.client.is_clustered else 1)


async def apply_streams(broker: Broker, replicas: int | None = None) -> None:
    """Without a count of replicas, a stream that exists keeps its own."""
    if replicas and replicas > 1 and not broker.client.is_clustered:
        raise SetupError(f"cluster.replicas is {replicas}, and the NATS server is in no cluster.")
    for name, own in _file()["streams"].items():
        wanted = _in_nanoseconds(_file()["streamDefaults"] | own | {"name": name})
        wanted |= {"num_replicas": replicas} if replicas else {}
        try:
            await patiently(broker, partial(_apply_stream, broker, name, wanted))
        except JetStreamError as error:
            raise SetupError(f"Cannot set up the stream {name}. {error}") from None
    await patiently(broker, partial(create_consumer, broker, "OUTBOX", "platform", "platform", {}))


async def find_stream(broker: Broker, name: str) -> Fields | None:
    try:
        return await broker.api(f"STREAM.INFO.{name}")
    except JetStreamError as error:
        if error.code != STREAM_NOT_FOUND:
            raise
        return None


async def _apply_stream(broker: Broker, name: str, wanted: Fields) -> None:
    if (found := await find_stream(broker, name)) is None:
        new = {"num_replicas": replicas_for(broker, None)} | wanted
        await broker.api(f"STREAM.CREATE.{name}", new)
        return
    for field in _unsafe_changes(current := found["config"], wanted):
        raise SetupError(
            f"The stream {name} has {field} {current.get(field)}, and Letopis needs "
            f"{wanted.get(field)}. That change could drop events, so it was not made."
        )
    if current | wanted != current:
        await broker.api(f"STREAM.UPDATE.{name}", current | wanted)


def _unsafe_changes(current: Fields, wanted: Fields) -> Iterator[str]:
    if not set(current.get("subjects", ())) <= set(wanted["subjects"]):
        yield "subjects"
    for field in ("retention", "storage", "subject_transform"):
        if current.get(field) != wanted.get(field):
            yield field
    for field in _LIMITS:  # 0 and -1 mean no limit
        if wanted[field] > 0 and not 0 < current[field] <= wanted[field]:
            yield field


async def create_consumer(broker: Broker, stream: str, kind: str, name: str, own: Fields) -> None:
    """Creates or updates a consumer of a kind that streams.yaml describes."""
    fields = _in_nanoseconds(_file()["consumers"][kind]) | own | {"name": name}
    if "inactive_threshold" not in fields:
        fields["durable_name"] = name
    await broker.api(f"CONSUMER.CREATE.{stream}.{name}", {"stream_name": stream, "config": fields})
