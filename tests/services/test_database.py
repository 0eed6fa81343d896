"""The pool, and a PostgreSQL that falls silent."""

import asyncio
import os
import signal
import socket
from contextlib import suppress

import pytest

from domain.errors import Unavailable
from projections import database as database_module
from projections.database import Database, open_pool


async def test_connections_notice_a_lost_host_unless_the_url_says_otherwise(postgres_url):
    url = f"{postgres_url}?keepalives_interval=7"
    async with open_pool(url) as pool, pool.connection() as connection:
        given = connection.info.get_parameters()
        with socket.socket(fileno=os.dup(connection.fileno())) as end:
            assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 7
            assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 4
    assert given == given | {
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "tcp_user_timeout": "30000",
    }


async def test_a_frozen_server_begins_no_transaction_and_is_left(postgres_url, monkeypatch):
    async with open_pool(postgres_url) as pool:
        await pool.wait()
        async with pool.connection() as one, pool.connection() as other:
            backends = [each.info.backend_pid for each in (one, other)]
        database = Database(pool, "public")
        try:
            for pid in backends:
                os.kill(pid, signal.SIGSTOP)
            with monkeypatch.context() as patch:
                patch.setattr(database_module, "PATIENCE_S", 0.05)
                for begun in (database.transaction(5), database.snapshot()):
                    with pytest.raises(Unavailable, match="in time"):
                        async with asyncio.timeout(20), begun:
                            pass
            async with database.transaction(5) as connection:
                assert connection.info.backend_pid not in backends
        finally:
            for pid in backends:
                os.kill(pid, signal.SIGCONT)


async def test_a_transaction_that_has_begun_may_take_any_time(postgres_url, monkeypatch):
    monkeypatch.setattr(database_module, "PATIENCE_S", 0.2)
    async with open_pool(postgres_url) as pool:
        has_begun, rows = False, None
        while not has_begun:  # a busy machine may be late for the beginning
            with suppress(Unavailable):
                async with Database(pool, "public").transaction(60) as connection:
                    has_begun = True
                    cursor = await connection.execute("SELECT 1 FROM pg_sleep(0.4)")
                    rows = await cursor.fetchall()
    assert rows == [(1,)]
