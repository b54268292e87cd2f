# Rules for `rhizoctl enqueue --route`. They are laid over the built-in ones, which ask:
#   domain    a choice of backend, frontend, database, devops, firmware or docs
#   urgency   a score from 0 (routine) through 1 (soon) to 2 (now)
# Try them with `rhizoctl route "TEXT"`, and check this file with `rhizoctl route lint`.
version: "1.0"

# The first rule that matches decides.
routes:
  # The local model overrates urgency. If too much lands here, raise the bound.
  - name: incidents
    match:
      urgency.score: {gte: 1.5}
    target:
      queue: "queue:swarm:incidents"
      tags: [auto-routed, "{{ domain.choice }}"]
      lease_seconds: 3600

  # Confidence is the probability that the evaluator gives its own answer. Below this one the
  # task waits for somebody to look, tagged with the best guess.
  - name: triage
    match:
      domain.confidence: {lt: 0.5}
    target:
      queue: "queue:swarm:triage"
      tags: [auto-routed, "maybe-{{ domain.choice }}"]

  # This has the built-in rule's name, so it takes that one's place: last, after all other files.
  - name: default-domain-swarm
    target:
      queue: "queue:swarm:{{ domain.choice }}"
      tags: [auto-routed]

# questions:
#   domain:                     # teach a built-in question your own words
#     examples:
#       backend: [Ledger postings are out of balance]
#   team:                       # or ask your own, and match on team.choice
#     type: choice
#     instructions: Which team owns this?
#     criteria:
#       payments: Checkout, invoices, refunds and tax
#       search: Indexing, ranking and autocomplete
#     examples:
#       payments: [A customer was charged twice]
#       search: [Misspelled product names find nothing]

# To ask a System 1 service instead of the local model. In a repository this needs
# `rhizoctl config trust`. The key belongs in RHIZO_API_KEY or `rhizoctl route key`.
# service:
#   url: http://127.0.0.1:8100
#   timeout_seconds: 5
