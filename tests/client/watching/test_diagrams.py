from hypothesis import given
from hypothesis import strategies as st

from rhizoctl.cli import diagrams
from rhizoctl.cli.colour import StyledText


@st.composite
def graphs(draw):
    steps = [f"s{number}" for number in range(draw(st.integers(1, 9)))]
    needs = {s: [e for e in steps[:n] if draw(st.booleans())] for n, s in enumerate(steps)}
    return {step: needs[step] for step in draw(st.permutations(steps))}


@given(graphs())
def test_following_the_lines_gives_the_graph_back(graph):
    above, read = {}, {}
    for step, row, below in diagrams.margins(graph):
        node = row.index(diagrams.NODE)
        meeting = [at for at, mark in enumerate(row) if mark in "├┼┤╰┴╯"]
        assert " " not in row[min([node, *meeting]) : max([node, *meeting])]
        read[step] = {above[at] for at in [*meeting, node] if at in above}
        going_on = {at for at, mark in enumerate(below) if mark == "│"}
        assert going_on - {node} == {at for at, mark in enumerate(row) if mark in "├┼┤│"}
        above = {at: step if at == node else above[at] for at in going_on}
    assert read == {step: set(needs) for step, needs in graph.items()}
    assert not above


def test_show_draws_and_exports(rhizo):
    lead = rhizo.agent("lead")
    deps = "test:lint;build:lint;end:test,build"
    lead.call("workflow.define", id="release", steps=["end", "lint", "test", "build"], deps=deps)
    lead.call("workflow.resolve", id="release", step="lint", output="clean\n\x1b[2J")
    lead.call("workflow.next", id="release", claim=True)
    assert rhizo("workflow", "show", "release").out.splitlines() == [
        "release: running, 1 of 4 steps completed",
        "",
        "✓    lint   completed",
        r"│    clean \x1b[2J",
        "├─●  test   claimed by lead",
        "│ │",
        "○ │  build  ready",
        "│ │",
        "◌─╯  end    pending",
        "     waits for test, build",
    ]
    source = [
        line.strip() for line in rhizo("workflow", "show", "release", "--mermaid").out.split("\n")
    ]
    assert source[:2] == ["flowchart TD", 's0["end<br>pending"]:::pending']
    edges = {line for line in source if "-->" in line}
    assert edges == {"s1 --> s2", "s1 --> s3", "s2 --> s0", "s3 --> s0"}
    assert "workflow list" in rhizo("workflow", "show", "nothing", code=1).err


def test_a_graph_too_wide_to_draw_is_listed():
    def step(deps):
        status = "pending" if deps else "ready"
        return {"deps": deps, "status": status, "holder": None, "error": None, "output": ""}

    steps = {f"s{number}": step([]) for number in range(999)}
    flow = {"flow_id": "wide", "status": "running", "steps": steps | {"last": step([*steps])}}
    lines = StyledText.of_lines(diagrams.draw(flow, 60)).splitlines()
    assert max(map(len, lines)) <= 60
    assert sum(line.endswith("ready") for line in lines) == 999
