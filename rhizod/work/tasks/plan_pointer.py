"""The sentences at the end of an imported task's spec, which say where the whole plan is."""

from rhizod.core.agents.wording import Wording

_OPENING = "\n\nThis task is from "


def pointer_to_plan(task_id: str, source: str | None) -> str:
    where = f"the plan in {source}" if source else "a plan"
    return f"{_OPENING}{where}. Do only this part of it. {_advice(task_id)}"


def spec_for_reader(task_id: str, spec: str, say: Wording) -> str:
    """Return a spec whose pointer names a way that the reader can use. The rest stays as it is."""
    advice = _advice(task_id)
    return spec.removesuffix(advice) + say(advice) if spec.endswith(advice) else spec


def without_pointer(task_id: str, spec: str) -> str:
    """Return a spec that is fit to publish. The plan's path may name the user's own folders."""
    has_pointer = spec.endswith(_advice(task_id)) and _OPENING in spec
    return spec.rpartition(_OPENING)[0] if has_pointer else spec


def _advice(task_id: str) -> str:
    return f"`rhizoctl task get {task_id} --plan` prints the whole plan."
