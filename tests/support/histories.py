"""Billing histories for the tests of auditing."""

import random
from datetime import timedelta

from domain.errors import Refusal
from domain.ledger.spending import HoldMustWait
from tests.domain.books import DAY, START, Books

USERS = ["ann", "Иван", "=1+1", "a\\0\0\u2028b", 'say "x",\ny']


def two_months():
    """August spends its plan and some balance; September refunds one of its charges."""
    books = Books().subscribe(1000).purchase(1000)
    books.now += DAY
    books.spend(100, "1.1", id="first")
    books.release(books.hold(10, 10))
    books.refund(books.spend(50, id="mistake"))
    books.now += DAY
    disputed = books.spend(1500, id="large", user_id="=1+1")
    books.mark_sent(1)
    books.now += 30 * DAY
    books.purchase(500).spend(200, id="late", user_id="Иван")
    books.refund(disputed)
    return books


def eventful(seed, steps, start=START, longest_pause=10 * DAY):
    """Every kind of entry, in an order that the seed decides."""
    chance, books = random.Random(seed), Books(5000, start).purchase(300)
    holds, charges = [], []

    def hold():
        payer = {
            "user_id": chance.choice(USERS),
            "department_id": chance.choice([None, "hr", "it"]),
        }
        level, multiplier = chance.choice([("low", "1"), ("mid", "1.1"), ("pro", "9.24")])
        payer |= {"level": level, "model": f"{level}-model", "provider_id": chance.choice("ab")}
        payer["reason"] = chance.choice(["chat", "compaction"])
        try:
            if (tokens := chance.randrange(90)) % 9:
                holds.append(books.hold(tokens, 80, multiplier, **payer))
            else:
                holds.append(books.hear(f"{tokens}.25", multiplier, **payer))
        except Refusal, HoldMustWait:
            books.refuse()

    def charge():
        usage = chance.randrange(200), chance.randrange(90), chance.choice([None, "gpu"])
        charges.append(books.charge(holds.pop(0), *usage))

    def subscribe():
        books.subscribe(
            chance.choice([0, 900, 9000, None]), books.now + chance.randint(-2, 2) * DAY
        )

    actions = [
        (hold, 12),
        (lambda: holds and charge(), 12),
        (lambda: holds and books.release(holds.pop()), 1),
        (lambda: charges and books.refund(charges.pop(chance.randrange(len(charges)))), 1),
        (lambda: books.purchase(chance.randrange(1, 3000)), 1),
        (lambda: books.mark_sent(books.ledger.alert_count), 2),
        (subscribe, 0.5),
    ]
    for _ in range(steps):
        books.now += chance.choice([timedelta(), longest_pause * chance.random() ** 4])
        chance.choices(*zip(*actions, strict=True))[0]()
    return books
