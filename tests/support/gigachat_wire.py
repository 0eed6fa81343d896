"""GigaChat's side of the stand-in: its tokens, its rules for a request, and its wording."""

import base64
import json
import secrets
import time

from aiohttp import web

from tests.support.openai_wire import DONE, sse, whole_message

CREDENTIALS = base64.b64encode(b"client:secret").decode()
STATE_ID = "5f1c7c9e-0b1d-4a57-9c3e-2d8f6a41b7e0"
_FINISHES = {"tool_calls": "function_call", "content_filter": "blacklist"}
_ENVELOPE = {"created": 1, "model": "GigaChat", "object": "chat.completion"}


def _refusal(status, message):
    return web.json_response({"status": status, "message": message}, status=status)


class GigaChatWire:
    def __init__(self):
        self.url = None
        self.token_life_s = 1800
        self.valid_tokens = set()
        self.sign_ins = []  # the scope of each

    @property
    def provider(self):
        """The keys that point a provider of Letopis's configuration here."""
        keys = {"credentials": CREDENTIALS, "authUrl": f"{self.url}/oauth"}
        return {"provider": "gigachat", "endpoint": f"{self.url}/v1", "endpointConfig": keys}

    async def sign_in(self, request):
        self.sign_ins.append((await request.post()).get("scope"))
        if "RqUID" not in request.headers:
            return _refusal(400, "no RqUID")
        if request.headers.get("Authorization") != f"Basic {CREDENTIALS}":
            return _refusal(401, "wrong credentials")
        self.valid_tokens.add(token := secrets.token_hex())
        expires_at_ms = int((time.time() + self.token_life_s) * 1000)
        return web.json_response({"access_token": token, "expires_at": expires_at_ms})

    def objection(self, call):
        if call.headers.get("Authorization", "").removeprefix("Bearer ") not in self.valid_tokens:
            return _refusal(401, "the token has expired")
        if call.body.get("temperature", 1) <= 0:
            return _refusal(422, "a temperature that is not above 0")
        messages = call.body["messages"]
        for before, message in zip([{}, *messages], messages, strict=False):
            if message["role"] == "system" and before:
                return _refusal(422, "a system message that is not the first")
            if (message["role"] == "function") != ("function_call" in before):
                return _refusal(422, "a call and its result must be neighbours")
            if message["role"] == "function" and not _is_object(message["content"]):
                return _refusal(422, "a result that is no JSON object")
        return None

    def chunk(self, delta):
        """A call is never sent in pieces: it comes with the ending."""
        words = {name: delta[name] for name in delta.keys() - {"tool_calls"}}
        return sse(_ENVELOPE | {"choices": [{"index": 0, "delta": words}]}) if words else b""

    def ending(self, call, deltas, finish, usage):
        body = self.whole(deltas, finish, usage)
        [choice] = body["choices"]
        choice["delta"] = choice.pop("message") | {"content": "", "reasoning_content": None}
        return sse(body) + DONE

    def whole(self, deltas, finish, usage):
        message = whole_message(deltas)
        message |= {"content": message["content"] or "", "functions_state_id": STATE_ID}
        if calls := message.pop("tool_calls", None):
            function = calls[0]["function"]
            arguments = json.loads(function["arguments"] or "{}")
            message["function_call"] = {"name": function["name"], "arguments": arguments}
        choice = {"index": 0, "message": message, "finish_reason": _FINISHES.get(finish, finish)}
        if usage:
            usage = {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"]} | usage
        return _ENVELOPE | {"choices": [choice]} | ({"usage": usage} if usage else {})


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
