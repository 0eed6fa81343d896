"""How the stand-in words an answer in Ollama's own protocol."""

import json

from aiohttp import web

from tests.support.openai_wire import whole_message


def line(document):
    return f"{json.dumps(document, ensure_ascii=False)}\n".encode()


def _message(deltas):
    given = whole_message(deltas)
    message = {"content": given["content"] or "", "thinking": given.get("reasoning_content", "")}
    for call in given.get("tool_calls", ()):
        function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        message.setdefault("tool_calls", []).append({"function": function})
    return message


class OllamaWire:
    def __init__(self):
        self.url = None
        self.context_tokens = 4096
        self.greetings = []  # to give before the usual one
        self.takes_openai_calls = False  # as a real one does, cutting their prompts

    @property
    def provider(self):
        """As a user configures it."""
        return {"provider": "openai", "endpoint": f"{self.url}/v1"}

    async def greet(self, _request):
        return self.greetings.pop(0) if self.greetings else web.Response(text="Ollama is running")

    def objection(self, call):
        assert (call.body["truncate"], call.body["shift"]) == (False, False)
        if call.prompt_tokens <= self.context_tokens:
            return None
        return web.json_response(
            {"error": "the input length exceeds the context length"}, status=400
        )

    def chunk(self, delta):
        """A tool call comes whole, at the end."""
        return b"" if "tool_calls" in delta else line({"message": _message([delta]), "done": False})

    def ending(self, call, deltas, finish, usage):
        return line(self.whole([each for each in deltas if "tool_calls" in each], finish, usage))

    def whole(self, deltas, finish, usage):
        counts = {
            "prompt_eval_count": (usage or {}).get("prompt_tokens", 0),
            "eval_count": (usage or {}).get("completion_tokens", 0),
        }
        reason = "length" if finish == "length" else "stop"
        return {"message": _message(deltas), "done": True, "done_reason": reason} | counts
