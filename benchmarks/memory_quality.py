"""Scores any OpenAI-compatible model on memory_scenarios.yaml, with and without our checks."""

import argparse
import os
import re
import sys
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import openai
import yaml

from domain.dialogue.sieve import Sieve
from domain.dialogue.turns import as_data
from domain.memory.facts import CAPS, Fact, Memory, as_fields
from domain.memory.findings import read_findings
from domain.memory.learning import Said, learn
from domain.memory.prompts import Line, extracting
from services.providers.morphology import lemmas
from services.settings.memory import MAX_OUTPUT_TOKENS, MAX_PROMPT_BYTES
from services.settings.prompts import load_templates

SCENARIOS = yaml.safe_load(Path(__file__).with_name("memory_scenarios.yaml").read_bytes())


def believe(memory, findings, _said, at, lemmas):
    """The same reading and merging, with every finding taken at its word."""
    for finding in findings.found:
        memory = memory.with_fact(Fact.of(finding.field, finding.key, finding.value, at, lemmas))
    for name in findings.finished:
        memory = memory.dropping(memory.like(Fact.of("currentProjects", None, name, at, lemmas)))
    return memory


def play(scenario, ask, merge, attempts):
    """The final profile's fields, and how many extractions could not be read."""
    memory, unread, failed, now = Memory(), [], 0, datetime.now(UTC)
    for batch in scenario["batches"]:
        unread += [Line(role, text) for message in batch for role, text in message.items()]
        turns, *_ = extracting(load_templates(None), memory.facts, unread, MAX_PROMPT_BYTES)
        answers = (read_findings(ask(tuple(turns), attempt)) for attempt in range(attempts))
        if findings := next(filter(None, answers), None):
            said = [Said(n, text) for n, (role, text) in enumerate(unread) if role == "user"]
            memory, unread = merge(memory, findings, said, now, lemmas), []
        failed += not findings
    return as_fields(memory.facts), failed


def score(scenario, fields):
    def holds(label):
        names = CAPS if label["field"] == "any" else [label["field"]]
        values = [fields[name] for name in names if name in fields]
        texts = [value if isinstance(value, str) else as_data(value) for value in values]
        return any(re.search(label["pattern"], text, re.IGNORECASE) for text in texts)

    counts = Counter()
    for kind in ("kept", "stale", "forbidden"):
        counts[kind] = sum(map(holds, scenario.get(kind, [])))
        counts[f"of {kind}"] = len(scenario.get(kind, []))
    counts["invented"] = sum(
        not any(re.search(real, project, re.IGNORECASE) for real in scenario.get("projects", []))
        for project in fields.get("currentProjects", [])
    )
    return counts


def main(arguments):
    client = openai.OpenAI(base_url=arguments.url, api_key=os.environ.get("OPENAI_API_KEY") or "-")

    @cache  # so that both runs get the same answer to the same prompt
    def ask(turns, _attempt):
        messages = [{"role": turn.role, "content": turn.content} for turn in turns]
        limit = {arguments.limit_field: arguments.max_tokens}
        answer = client.chat.completions.create(model=arguments.model, messages=messages, **limit)
        sieve = Sieve(None)
        sieve.feed(answer.choices[0].message.content or "", last=True)
        return sieve.text

    print("| Checks | Language | Kept | Invented projects | Forbidden | Stale | Unreadable |")
    print(f"|{'---|' * 7}")
    for name, merge in (("with", learn), ("without", believe)):
        for language in ("en", "ru"):
            c = Counter()
            for scenario in (each for each in SCENARIOS if each["language"] == language):
                fields, failed = play(scenario, ask, merge, arguments.attempts)
                c.update(score(scenario, fields), failed=failed, batches=len(scenario["batches"]))
                print(name, scenario["id"], as_data(fields), file=sys.stderr)
            print(
                f"| {name} | {language} | {c['kept']} of {c['of kept']} | {c['invented']} "
                f"| {c['forbidden']} of {c['of forbidden']} | {c['stale']} of {c['of stale']} "
                f"| {c['failed']} of {c['batches']} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="its key, if any, is in OPENAI_API_KEY")
    parser.add_argument("--model", required=True)
    parser.add_argument("--attempts", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=MAX_OUTPUT_TOKENS)
    parser.add_argument("--limit-field", default="max_tokens", help="or max_completion_tokens")
    main(parser.parse_args())
