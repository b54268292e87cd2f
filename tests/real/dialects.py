"""One step of a model, as the streamed events of each vendor's API."""

import json
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

INPUT, CACHED, OUTPUT, REASONING = 700, 400, 31, 10
"""The tokens of every answer. Input includes the cached, and output the reasoning."""
TOKENS = INPUT + OUTPUT


@dataclass
class Call:
    name: str
    input: dict | str
    """Text is for a free-form tool, such as Codex's `apply_patch`."""
    namespace: str | None = None


def for_path(path):
    endings = {
        "/messages": anthropic,
        "/responses": openai_responses,
        "/chat/completions": openai_chat,
        ":streamGenerateContent": gemini,
    }
    route = urlsplit(path).path
    return next((speak for ending, speak in endings.items() if route.endswith(ending)), None)


def tool_names(body):
    names = []
    for tool in body.get("tools") or []:
        members = tool.get("functionDeclarations") or tool.get("tools") or [tool]
        names += [m.get(m.get("type"), m).get("name") or m["type"] for m in members]
    return names


def anthropic(step):
    if calling := isinstance(step, Call):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": "scripted"}
    ending = {"stop_reason": "tool_use" if calling else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage | {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]


def openai_responses(step):
    if not isinstance(step, Call):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content}
    elif isinstance(step.input, str):
        item = {"type": "custom_tool_call", "input": step.input}
    else:
        item = {"type": "function_call", "arguments": json.dumps(step.input)}
    if isinstance(step, Call):
        item |= {"call_id": _new_id("call"), "name": step.name, "namespace": step.namespace}
    response = {"id": _new_id("resp")}
    usage = {
        "input_tokens": INPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": TOKENS,
    }
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def openai_chat(step):
    if isinstance(step, Call):
        function = {"name": step.name, "arguments": json.dumps(step.input)}
        call = {"index": 0, "id": _new_id("call"), "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    else:
        delta, reason = {"content": step}, "stop"
    chunk = {"id": _new_id("chat"), "object": "chat.completion.chunk", "model": "scripted"}
    usage = {
        "prompt_tokens": INPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens": OUTPUT,
        "completion_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": TOKENS,
    }
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
    ]


def gemini(step):
    if isinstance(step, Call):
        part = {"functionCall": {"name": step.name, "args": step.input}}
    else:
        part = {"text": step}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


def _new_id(kind):
    return f"{kind}_{secrets.token_hex(8)}"
