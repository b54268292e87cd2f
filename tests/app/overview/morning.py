"""A team's night of work, as its person finds it in the morning: 50 tasks and 8 agents."""

from tests.support.host import send, until
from tests.work.landing.support import HeldGate, Shop
from tests.work.tasks.support import task_when, worker_in

AREAS = {
    "orders": "the orders API",
    "refunds": "partial refunds",
    "checkout": "the one-page checkout",
    "invoices": "PDF invoices",
    "shipping": "shipping rates by carrier",
    "search": "full-text product search",
    "loyalty-points": "loyalty points",
    "tax": "sales tax by region",
    "gift-cards": "gift cards",
    "stock-alerts": "low stock alerts",
}
STEPS = {
    "schema": "Design the tables and migrations for",
    "endpoints": "Implement and document the endpoints for",
    "admin-pages": "Build the back-office pages for",
    "load-tests": "Write load tests and fix what they find in",
    "release-notes": "Write the release notes for",
}
AGENTS = ("api", "backend-1", "backend-2", "docs", "frontend", "infra", "migrations", "reviewer")
REPORT = "\n".join(f"Finding {n}: the carrier's sandbox rejects parcel {n}." for n in range(60))


def plan(person):
    """Each area's steps follow one another, and its release notes wait for three of them."""
    for area, what in AREAS.items():
        ids = [f"{area}-{step}" for step in STEPS]
        for number, (task_id, verb) in enumerate(zip(ids, STEPS.values(), strict=True)):
            needs = ids[1:number] if number == 4 else ids[:number][-1:]
            urgency = {"priority": 0} if task_id == "tax-endpoints" else {}
            person.call(
                "task.create", urgency, id=task_id, title=f"{verb} {what}", depends_on=needs
            )


def stage(host):
    """Play the night. Returns the repository, and the gate that still holds a landing."""
    gate = HeldGate(host)
    shop = Shop(host, gate_command=f"[ ! -e slow ] || {{ {gate.command}; }}; ! cat red")
    person = host.client(cwd=str(shop.path))
    plan(person)
    team = {name: worker_in(shop, name) for name in AGENTS}

    def begin(name, task_id):
        worker, checkout = team[name]
        checkout.git("checkout", "--quiet", "-B", f"rhizo/{name}/feature/{task_id}", "main")
        worker("UserPromptSubmit")
        worker.call("task.claim", id=task_id)
        return worker

    def submit(name, task_id, subject, files=None, **params):
        worker = begin(name, task_id)
        team[name][1].commit(files or {task_id: "done\n"}, subject)
        return worker.call("land.submit", params, task=task_id)

    def land(name, task_id, subject, files=None):
        landing = submit(name, task_id, subject, files)
        ended = team[name][0].call("land.wait", id=landing["id"], timeout=60)
        until(lambda: not person.call("task.get", id=task_id)["landing"], "the task to hear")
        return ended

    land("migrations", "orders-schema", "Add the orders table, with an index on customer and date")
    land("api", "orders-endpoints", "Serve orders, with paging and filters by status")
    land("migrations", "refunds-schema", "Store each refund against its order line")
    land("migrations", "checkout-schema", "Keep abandoned carts for thirty days")
    land("migrations", "invoices-schema", "Number invoices without gaps")
    land(
        "backend-1", "refunds-endpoints", "Refund part of an order", {"red": "2 failed, 310 passed"}
    )
    submit("frontend", "orders-admin-pages", "List orders in the back office", reviewer="human")
    submit("backend-2", "checkout-endpoints", "Take payment in one request", {"slow": ""})
    submit("api", "invoices-endpoints", "Render invoices as PDF")
    until(lambda: person.call("overview.now")["merge_queues"][0]["checking"], "the gate to run")

    person.call("task.edit", id="gift-cards-schema", target="docs")
    docs, reviewer = team["docs"][0], team["reviewer"][0]
    task_when(person, "gift-cards-schema", owner="docs")
    docs.takes("gift-cards-schema")
    docs.call("task.yield", id="gift-cards-schema")
    person.call("task.cancel", id="stock-alerts-schema")

    begin("migrations", "tax-schema")("PreToolUse-Bash")
    infra = begin("infra", "shipping-schema")
    infra.call("task.progress", id="shipping-schema", progress="2 of 5")
    send(infra, "human", REPORT, subject="The carrier's API is not as documented")
    send(reviewer, "human", "All of it in one line. " * 80, subject="Summary")
    reviewer.call("mail.announce", event="blocked", detail="Which currency is the default?")
    while docs.rests("I gave the task back: it needs the payment provider's sandbox key."):
        pass
    return shop, gate
