"""The sentences at the end of an imported task's spec, which say where the whole plan is."""

from rhizod.core.agents.wording import Wording


def pointer_to_plan(task_id: str, source: str | None) -> str:
    where = f"the plan in {source}" if source else "a plan"
    return f"\n\nThis task is from {where}. Do only this part of it. {_advice(task_id)}"


def spec_for_reader(task_id: str, spec: str, say: Wording) -> str:
    """Return a spec whose pointer names a way that the reader can use. The rest stays as it is."""
    advice = _advice(task_id)
    return spec.removesuffix(advice) + say(advice) if spec.endswith(advice) else spec


def _advice(task_id: str) -> str:
    return f"`rhizoctl task get {task_id} --plan` prints the whole plan."
