"""What can be checked of compose.yaml and the Dockerfile without an engine. The fault harness runs
the same NATS and pgbouncer configuration, and the same roles, as processes."""

import re

import pytest

from services.settings.environment import ROLES, read_environment
from tests.support.processes import ROOT
from tests.support.servers import SERVICES

COMPOSE, DOCKERFILE = (ROOT / "compose.yaml").read_text(), (ROOT / "Dockerfile").read_text()


def test_no_secret_has_a_default_and_the_docs_make_each():
    used = re.findall(r"\$\{(\w*(?:PASSWORD|SECRET|MASTER_KEY))(.*?)\}", COMPOSE)
    assert {ending for _, ending in used} == {"", ":?"}
    required = {name for name, ending in used if ending}
    assert required == {name for name, _ in used}
    made = (
        (ROOT / "docs" / "operations.md")
        .read_text()
        .partition("for name in")[2]
        .partition("; do")[0]
    )
    assert required == set(made.replace("\\", "").split())


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_is_checked_keeps_its_data_and_is_open_only_to_this_machine(name):
    service = SERVICES[name]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    if "image" in service:
        assert service["healthcheck"]
        assert any(each.startswith(f"{name}:") for each in service["volumes"])
    else:
        stage = DOCKERFILE.partition(f" AS {service['build']['target']}\n")[2].partition("\nFROM")[
            0
        ]
        assert re.search(r"^USER (?!root|0$).*^HEALTHCHECK", stage, re.DOTALL | re.MULTILINE)


def test_the_cluster_has_two_replicas_of_every_role():
    roles = []
    for service in [each for each in SERVICES.values() if "MODE" in each["environment"]]:
        given = {k: re.sub(r"\$\{.*?\}", "x" * 32, v) for k, v in service["environment"].items()}
        given = {name: value for name, value in given.items() if not name.startswith("OPENAI")}
        roles += [*read_environment(given).roles] * service["deploy"]["replicas"]
    assert sorted(roles) == sorted(ROLES * 2)
