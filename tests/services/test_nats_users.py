"""The shipped NATS users, TLS, credentials files, and servers that do not sync."""

import asyncio
import base64
import json
import secrets
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import nats
import nkeys
import pytest

from domain.errors import SetupError
from services.local_servers.programs import NATS
from services.settings.environment import NatsFiles
from services.store.connecting import connect
from tests.support.certificates import write_certificate
from tests.support.processes import free_port
from tests.support.servers import Node, Process
from tests.support.workspace import direct


@asynccontextmanager
async def signed_in(site, user):
    account, refusals = json.loads((site.folder / "nats" / f"{user}.json").read_text()), []

    async def note(error):
        refusals.append(str(error))

    client = await nats.connect(account.pop("url"), **account, error_cb=note)
    yield client, refusals
    await client.close()


async def test_the_platform_publishes_and_reads_the_outbox_and_the_live_text(shared_site, ws):
    async with signed_in(shared_site, "platform") as (client, refusals):
        live = await client.subscribe(f"ai.live.{ws.name}")
        await client.flush()
        await client.jetstream().publish(f"ai.in.{ws.name}", json.dumps(asked := direct()).encode())
        assert json.loads((await live.next_msg(20)).data)["requestId"] == asked["id"]
        outbox = await client.jetstream(prefix="outbox").pull_subscribe_bind("platform", "OUTBOX")
        while True:
            messages = await outbox.fetch(256, 20)
            await asyncio.gather(*(each.ack_sync() for each in messages))
            if any(asked["id"].encode() in each.data for each in messages):
                break
        assert refusals == []


async def test_the_platform_may_acknowledge_in_the_newer_form_too(shared_site):
    subject = "$JS.ACK._.AnyHash1.OUTBOX.platform.1.1.1.1.0"
    ours = await shared_site.nats.subscribe(subject, max_msgs=1)
    await shared_site.nats.flush()
    async with signed_in(shared_site, "platform") as (client, _):
        await client.publish(subject, b"+ACK")
        assert (await ours.next_msg(10)).data == b"+ACK"


@pytest.mark.parametrize(
    ("user", "allowed"),
    [
        ("platform", ["ai.in.WS", "outbox.CONSUMER.INFO.OUTBOX.platform"]),
        ("auditor", ["audit.STREAM.INFO.LEDGER"]),
        ("worker", ["client.reply.x"]),
    ],
)
async def test_no_other_user_can_read_or_write_our_streams(shared_site, ws, user, allowed):
    ledger, unwanted = f"ai.ledger.{ws.name}", [f"ai.ledger.{ws.name}", "log.>", "key.>", ">"]
    async with signed_in(shared_site, user) as (client, refusals):
        heard = [await client.subscribe(subject) for subject in unwanted]
        apis = "$JS.API.STREAM.MSG.GET.LOG", "audit.CONSUMER.CREATE.LEDGER.x"
        for subject in (ledger, f"ai.out.{ws.name}", *apis):
            await client.publish(subject, b"{}")
        for subject in allowed:  # a reply goes wherever its asker says
            await client.publish(subject.replace("WS", f"{ws.name}-other"), b"{}", reply=ledger)
        await client.flush()
        await ws.apply(direct())
        assert len([each for each in refusals if "publish" in each]) == 4
        assert [each.pending_msgs for each in heard] == [0] * len(heard)
    assert all(json.loads(commit)["format"] == 1 for commit in await ws.ledger())
    assert [each["type"] for each in await ws.outbox()] == ["reply.posted"]


@asynccontextmanager
async def nats_with(folder, config):
    port, program = free_port(), NATS.find()
    (path := folder / "own.conf").write_text(f'listen: "127.0.0.1:{port}"\n{config}')
    server = Process("own", folder, [program.path, "-c", path], program.variables, "is ready")
    assert await server.start(), server.log.read_text()
    try:
        yield port
    finally:
        await server.stop()


def key_pair(prefix):
    return nkeys.from_seed(nkeys.encode_seed(secrets.token_bytes(32), prefix))


def jwt_of(subject, issuer, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": claims | {"version": 2}}
    signed = b".".join(encoded(json.dumps(each).encode()) for each in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


async def test_letopis_works_over_mutual_tls_with_a_credentials_file(site):
    prefixes = nkeys.PREFIX_BYTE_OPERATOR, *[nkeys.PREFIX_BYTE_ACCOUNT] * 2, nkeys.PREFIX_BYTE_USER
    operator, account, system, user = map(key_pair, prefixes)
    free = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = free | dict.fromkeys(
        ("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1
    )
    accounts = {
        account.public_key.decode(): jwt_of(account, operator, type="account", limits=limits),
        system.public_key.decode(): jwt_of(system, operator, type="account"),
    }
    (creds := site.folder / "user.creds").write_bytes(
        f"""-----BEGIN NATS USER JWT-----
{jwt_of(user, account, type="user", **free)}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
{user.seed.decode()}
------END USER NKEY SEED------
""".replace("\n", "\r\n").encode()
    )
    write_certificate(pem := site.folder / "tls.pem")
    config = f"""
        operator: "{jwt_of(operator, operator, type="operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload: {json.dumps(accounts)}
        jetstream: {{store_dir: "{site.folder}/own"}}
        tls: {{cert_file: "{pem}", key_file: "{pem}", ca_file: "{pem}", verify: true}}"""
    async with nats_with(site.folder, config) as port:
        url = f"tls://127.0.0.1:{port}"
        for files in (NatsFiles(creds), NatsFiles(creds, pem), NatsFiles(None, pem, pem)):
            with pytest.raises(SetupError, match="Cannot use the NATS"):
                async with connect(url, files):
                    pass
        replica = await site.start(NATS_URL=url, NATS_CREDS=creds, NATS_CA=pem, NATS_CERT=pem)
        assert (await site.workspace().apply(direct()))["status"] == "done"
        assert "does not say whether it syncs" in replica.log.read_text()

    with pytest.raises(SetupError, match="Cannot use the NATS"):  # and sends no password in clear
        async with connect(site.variables["NATS_URL"].replace("nats:", "tls:", 1)):
            pass


async def test_a_server_that_does_not_sync_is_reported_and_the_shipped_one_is_not(site):
    accounts = (site.folder / "nats" / "server.conf").read_text().split("\n", 2)[2]
    node = Node("nats", site.folder)
    try:
        async with nats_with(
            site.folder, f'jetstream: {{store_dir: "{site.folder}/own"}}\n{accounts}'
        ) as port:
            assert await node.start()
            own = site.variables["NATS_URL"].replace(
                str(urlsplit(site.variables["NATS_URL"]).port), str(port)
            )
            unsynced, shipped = await asyncio.gather(
                site.start(NATS_URL=own, MODE="api"), site.start(NATS_URL=node.url())
            )
            assert "does not sync its writes" in unsynced.log.read_text()
            assert "sync" not in shipped.log.read_text().replace(str(site.folder), "")
            assert (await site.workspace().apply(direct(), via=shipped))["status"] == "done"
    finally:
        await node.stop()
