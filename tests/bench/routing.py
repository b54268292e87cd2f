"""The local model, which needs the extra `route`, answers questions about tasks that it was not
tuned on. The tasks are model-written and model-labelled, so real tickets may do worse. A custom
question is one that you would write yourself. [Routing](guides/routing.md) explains the questions.
"""

import json
import re
import statistics
import sys
from collections import Counter, defaultdict

import psutil

from tests.bench import Figure, megabytes, percentile, timed
from tests.bus.routing.support import DOWNLOADS, labelled, routes_of, write
from tests.support.host import Host

TITLE = "Routing with the local model"
DOMAIN = routes_of().questions["domain"]
KINDS = {
    "bug": "Something is broken, fails or gives a wrong result",
    "feature": "Add or build something new",
    "upkeep": "Refactor, upgrade, clean up or remove what exists",
}
URGENCY = routes_of().questions["urgency"].criteria
TRIAGE_BELOW, INCIDENT_FROM = 0.5, 1.5  # as in the starter file


def own_questions():
    """Questions as a user might write them: each bare, and with ten examples for each outcome."""
    bare = {
        "kind": {"type": "choice", "instructions": "What kind of work?", "criteria": KINDS},
        "security": {"type": "noul", "instructions": "Is this task about security?"},
        "urgency": {"type": "score", "instructions": "How urgent?", "criteria": URGENCY},
        "domain": {"type": "choice", "instructions": "Which?", "criteria": DOMAIN.criteria},
    }
    questions = {}
    for name, question in bare.items():
        tasks = defaultdict(list)
        for task in labelled("development"):
            tasks[task[name]].append(task["text"])
        examples = {key: texts[:: max(len(texts) // 10, 1)][:10] for key, texts in tasks.items()}
        questions |= {f"{name}-bare": question, f"{name}-taught": question | {"examples": examples}}
    return questions


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def by_keywords(tasks):
    """The baseline. A keyword is a word that only one domain's description and examples use."""
    used = {
        domain: words(" ".join([description, *DOMAIN.examples[domain]]))
        for domain, description in DOMAIN.outcomes.items()
    }
    domains_using = Counter(word for each in used.values() for word in each)
    for task in tasks:
        keywords = {word for word in words(task["text"]) if domains_using[word] == 1}
        yield max(used, key=lambda domain: len(keywords & used[domain])) == task["domain"]


def percent(outcomes):
    return 100 * statistics.fmean(outcomes)


def is_right(task, question):
    answer, label = task["answers"][question], task[question.partition("-")[0]]
    if answer["type"] == "noul":
        return (answer["noul"] >= 0.5) == (label == "yes")
    return label == (answer.get("choice") or str(round(answer["score"])))


def quality(tasks):
    def right(measure, question, among, **target):
        share = percent(is_right(task, question) for task in among)
        return Figure(f"{measure} ({len(among)} tasks)", share, "%", **target)

    def having(column, *labels):
        return [task for task in tasks if task[column] in labels]

    domain = "Tasks routed to the right domain"
    yield right(f"{domain} by the local model", "domain", tasks, at_least=88)
    yield Figure(f"{domain} by keywords alone, as a baseline", percent(by_keywords(tasks)), "%")
    sure = [task for task in tasks if task["answers"]["domain"]["confidence"] >= TRIAGE_BELOW]
    unsure = [task for task in tasks if task not in sure]
    certain = [task for task in tasks if task["answers"]["domain"]["confidence"] >= 0.9]
    for band, among in (("0.9 or more", certain), ("0.5 or more", sure), ("under 0.5", unsure)):
        yield right(f"{domain} when the model's confidence is {band}", "domain", among)

    yield right("Tasks given the right one of three levels of urgency", "urgency", tasks)
    for name, among in (
        ("Emergencies", having("urgency", "2")),
        ("Non-emergencies", having("urgency", *"01")),
    ):
        share = percent(task["answers"]["urgency"]["score"] >= INCIDENT_FROM for task in among)
        yield Figure(f"{name} given an urgency of 1.5 or more ({len(among)} tasks)", share, "%")
    topics = {"domain": "domain", "kind": "kind of work", "urgency": "urgency"}
    for name in ("urgency", "kind"):
        commonest = max(Counter(task[name] for task in tasks).values())
        label = f"Right answers by always guessing the commonest {topics[name]}, as a baseline"
        yield Figure(label, 100 * commonest / len(tasks), "%")

    for form, told in (("bare", "no examples"), ("taught", "10 examples for each answer")):
        question = f"a custom question with {told}"
        for name, topic in topics.items():
            yield right(
                f"Right answers on a task's {topic}, to {question}", f"{name}-{form}", tasks
            )
        for label, kind in (("yes", "Security"), ("no", "Non-security")):
            measure = f"{kind} tasks recognised as such by {question}"
            yield right(measure, f"security-{form}", having("security", label))


def run(name="held_out"):
    tasks = labelled(name)
    with Host(**DOWNLOADS) as host:
        client = host.client()

        def decide(task):
            task["answers"] = client.call("route.decide", text=task["text"])["answers"]

        client.call("route.lint", check_service=True)
        host("daemon", "restart")
        client = host.client()
        first = timed(lambda: decide(tasks[0]))
        yield Figure("The first routing decision, which loads the model from disk", first, "ms")
        samples = [timed(lambda task=task: decide(task)) for task in tasks]
        label = "A routing decision with the model loaded"
        yield Figure(f"{label}, median", statistics.median(samples), "ms", 20)
        yield Figure(f"{label}, p99", percentile(samples, 0.99), "ms")
        children = psutil.Process(host.status["pid"]).children()
        (model,) = (child for child in children if "rhizod.bus.routing._worker" in child.cmdline())
        yield Figure("Memory of the routing model's process", megabytes(model.pid), "MB")

        write(host.cwd / "rhizo-routes.json", json.dumps({"questions": own_questions()}))
        for task in tasks:
            decide(task)
    yield from quality(tasks)


# While changing the classifier or the built-in examples, use `python -m tests.bench.routing [SET]`,
# which by default reports on the development tasks. The custom questions take their examples from
# those, so there their figures are flattered.
if __name__ == "__main__":
    print(*run(*sys.argv[1:] or ["development"]), sep="\n")
