"""Counting tokens from the lines that Claude Code and Codex write."""

import json
from datetime import UTC, datetime

from rhizod.harness.activity.usage_reader import UsageReader
from rhizod.harness.adapters.claude import Claude
from rhizod.harness.adapters.codex import Codex


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for at, line in lines:
            timestamp = datetime.fromtimestamp(1e9 + at, UTC).isoformat()
            print(json.dumps(line | {"timestamp": timestamp}), file=file)


def answer(request, output):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": output}
    return {"type": "assistant", "message": {"id": request, "usage": usage}}


def count(total, last):
    usage = {"total_token_usage": total, "last_token_usage": last}
    info = {name: {"total_tokens": tokens} for name, tokens in usage.items()} if total else None
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


def request(thread, session, tokens):
    ids = {"thread_id": thread, "session_id": session, "response_id": f"resp_{tokens}"}
    return {"type": "token_usage_record", "payload": ids | {"usage": {"total_tokens": tokens}}}


async def test_claude_codes_answers_count_once_with_subagents_and_compaction(tmp_path):
    path, reader = tmp_path / "s.jsonl", UsageReader(Claude())
    write(path, (1, answer("a", 1)), (3, answer("a", 5)))
    write(tmp_path / "s/subagents/agent-1.jsonl", (4, answer("b", 10)))
    call = {"type": "model_call", "came": {"usage": {"output_tokens": 20}}}
    line = {"type": "attachment", "uuid": "c", "attachment": call}
    write(tmp_path / "s/subagents/model-calls/calls.jsonl.record", (5, line))
    await reader.read(str(path))
    assert (reader.tokens(until=1e9 + 2), reader.tokens(since=1e9 + 2)) == (1105, 1130)


async def test_a_transcript_that_is_rewritten_or_moved_loses_and_doubles_nothing(tmp_path):
    path, reader = tmp_path / "s.jsonl", UsageReader(Claude())
    write(path, (1, answer("a", 1)), (2, answer("b", 2)))
    await reader.read(str(path))
    path.unlink()
    await reader.read(str(path))
    write(path, (3, answer("c", 4)), (2, answer("b", 2)))
    await reader.read(str(path))
    assert reader.tokens() == 3307
    await reader.read(str(path.rename(tmp_path / "moved.jsonl")))
    assert reader.tokens() == 3307


async def test_codexs_counts_follow_its_running_total(tmp_path):
    path, reader = tmp_path / "rollout.jsonl", UsageReader(Codex())
    forked, repeated, after_compaction = count(9001, 1), count(9003, 2), count(9003, 8000)
    lines = (forked, count(0, 0), repeated, repeated, after_compaction, count(9015, 8))
    write(path, *enumerate(lines))
    await reader.read(str(path))
    assert reader.tokens() == 15


async def test_codexs_subagents_count_for_their_own_main_thread(tmp_path):
    def transcript(day, thread, session, *lines):
        path = tmp_path / f"sessions/{day}/rollout-2026-01-02T03-04-05-{thread}.jsonl"
        write(
            path, *enumerate([{"type": "session_meta", "payload": {"session_id": session}}, *lines])
        )
        return str(path)

    history = (request("main", "main", 1), count(1, 1))
    path, reader = transcript("2026/12/31", "main", "main", *history), UsageReader(Codex())
    transcript("2027/01/01", "child", "main", *history, request("child", "main", 10), count(11, 10))
    transcript("2027/01/01", "stranger", "other", request("stranger", "other", 100))
    await reader.read(path)
    assert reader.tokens() == 11
