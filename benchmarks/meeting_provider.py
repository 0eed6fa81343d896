"""The instant provider, which also transcribes, summarises and translates.

A chunk names its minute at its end. A summary is the range of the minutes that it has read, and
says so if one is missing. A translation is its source in capitals.
"""

import asyncio
import json
import re
import sys

import uvloop

from benchmarks.instant_provider import Answering, whole

WORDS = "Мы обсудили отчёт за квартал и решили перенести выпуск на пятницу."
NOTES = "Обсуждали отчёт и выпуск. " * 12


def summary_of(text):
    ranges = re.findall(r"m(\d+)(?:-m(\d+))?", text)
    minutes = sorted({n for a, b in ranges for n in range(int(a), int(b or a) + 1)})
    has_gap = "GAP" in text or len(minutes) <= minutes[-1] - minutes[0]
    return f"m{minutes[0]}-m{minutes[-1]} {'GAP' * has_gap} {NOTES}"


class Hearing(Answering):
    hearing_s = 0

    def on_message_complete(self):
        if self.body.startswith(b"--"):
            minute = re.search(rb"MINUTE (\d+);", self.body[-200:])
            text = json.dumps({"text": f"m{int(minute[1]) if minute else 0} {WORDS}"})
            answer = f"HTTP/1.1 200 OK\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
            asyncio.get_running_loop().call_later(self.hearing_s, self.transport.write, answer)
        elif b'"Summarise the meeting' in self.body:
            self.transport.write(whole(summary_of(json.loads(self.body)["messages"][1]["content"])))
        elif b'"Translate the text' in self.body:
            self.transport.write(whole(json.loads(self.body)["messages"][1]["content"].upper()))
        else:
            super().on_message_complete()
        self.body = b""


async def main(port):
    await (
        await asyncio.get_running_loop().create_server(Hearing, "127.0.0.1", port)
    ).serve_forever()


if __name__ == "__main__":
    Hearing.hearing_s = float(sys.argv[2])
    uvloop.run(main(int(sys.argv[1])))
