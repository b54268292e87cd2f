"""Ballots. No tally is shown until a ballot closes, so early votes cannot sway later ones."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from rhizod.base.names import Who
from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import transactions
from rhizod.bus.leases.forgery import StrictReader
from rhizod.bus.leases.lease import Seconds
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.caller import AgentParams
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method

Option = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
State = Literal["open", "closed"]


class StoredBallot(Model):
    """The stored definition and state of a ballot."""

    options: list[str]
    voters: list[str]
    status: State = "open"
    serial: str
    """The prefix of this ballot's votes, so that an earlier ballot of the same name adds none."""


class Vote(Model):
    voter: str
    option: str


class BallotStatus(Model):
    ballot_id: str
    status: State
    options: list[str]
    voters: Who = Field(description="Names with commas between, or `*` for anyone.")
    voted_count: int


class BallotTally(Model):
    ballot_id: str
    status: State = "closed"
    total_votes: int
    tally: dict[str, int]
    winner: str | None = Field(description="Null after a tie, or if nobody voted.")


class BallotParams(Params):
    id: str

    async def transaction(self, holder: Holder) -> Transaction:
        project = await holder.project()
        return Transaction(
            project, f"ballot:{project.normalise(self.id, 'ballot')}", warn=holder.warn
        )


def _id_of(transaction: Transaction) -> str:
    return transaction.name.removeprefix("ballot:")


async def _stored_ballot(transaction: Transaction) -> StoredBallot | None:
    subject, fix = f"Ballot '{_id_of(transaction)}'", "Open a new ballot under another name."
    return await StrictReader(transaction, subject, fix).get(StoredBallot, "paper")


async def _read(
    transaction: Transaction, *, strict: bool = False
) -> tuple[StoredBallot, dict[str, str]]:
    """Return the ballot and each voter's choice. Unless `strict`, a forged vote is left out."""
    if not (ballot := await _stored_ballot(transaction)):
        hint = "Check the name, or open it with `rhizoctl ballot open`."
        raise Refused("unknown_ballot", f"There is no ballot '{_id_of(transaction)}'.", hint)
    reader: Transaction | StrictReader = transaction
    if strict:
        fix = "Open a new ballot under another name."
        if ballot.status == "open":
            fix = "Have the voters cast their votes again, or open a ballot under another name."
        reader = StrictReader(transaction, f"A vote in ballot '{_id_of(transaction)}'", fix)
    return ballot, {vote.voter: vote.option for vote in await reader.all(Vote, ballot.serial)}


def _status(transaction: Transaction, ballot: StoredBallot, votes: dict[str, str]) -> BallotStatus:
    return BallotStatus(
        ballot_id=_id_of(transaction),
        status=ballot.status,
        options=ballot.options,
        voters=",".join(ballot.voters) or "*",
        voted_count=len(votes),
    )


def _close(transaction: Transaction, ballot: StoredBallot) -> None:
    ballot.status = "closed"
    transaction.put(ballot, "paper")
    transaction.emit("ballot.closed", id=_id_of(transaction))


class OpenBallotParams(BallotParams):
    options: list[Option] = Field(min_length=1, max_length=100)
    voters: list[Who] = Field([], max_length=1000, description="Empty means anyone.")
    ttl: Seconds = 3600


@shared_method("ballot.open")
async def open_ballot(holder: Holder, params: OpenBallotParams) -> BallotStatus:
    """Open a ballot. With listed voters, the last one's vote closes it."""
    found = await params.transaction(holder)
    project = found.project
    if len({option.casefold() for option in params.options}) < len(params.options):
        raise Invalid("invalid_params", "An option is listed twice.", "List each once.")
    voters = [project.member_named(v, "voter") for v in params.voters if params.voters != ["*"]]

    async def decide(transaction: Transaction) -> BallotStatus:
        if await _stored_ballot(transaction):
            message = f"Ballot '{_id_of(transaction)}' exists."
            raise Refused("ballot_exists", message, "Choose another name for a new vote.")
        serial = f"votes-{params.request_id}"
        ballot = StoredBallot(
            options=params.options, voters=list(dict.fromkeys(voters)), serial=serial
        )
        transaction.put(ballot, "paper")
        transaction.expire_in(params.ttl)
        transaction.emit("ballot.opened", id=_id_of(transaction))
        return _status(transaction, ballot, {})

    return await transactions.change(
        holder.daemon, project, found.name, params.request_id, BallotStatus, decide
    )


class CastVoteParams(BallotParams, AgentParams):
    vote: Option


@shared_method("ballot.cast")
async def cast(holder: Holder, params: CastVoteParams) -> BallotStatus:
    """Vote. Until the ballot closes, a later vote replaces an earlier one."""
    found, voter = await params.transaction(holder), (await holder.agent(params.agent)).name

    async def decide(transaction: Transaction) -> BallotStatus:
        ballot, votes = await _read(transaction)
        if ballot.status == "closed":
            raise Refused("ballot_closed", "Ballot is not open.", "`ballot tally` has the result.")
        if ballot.voters and voter not in ballot.voters:
            hint = f"The voters are: {', '.join(ballot.voters)}."
            raise Refused("not_eligible", f"'{voter}' is not eligible to vote.", hint)
        options = {option.casefold(): option for option in ballot.options}
        if not (option := options.get(params.vote.casefold())):
            hint = (
                f"{did_you_mean(params.vote, ballot.options)}Options: {', '.join(ballot.options)}."
            )
            raise Refused("invalid_vote", f"Invalid vote choice '{params.vote}'.", hint)
        transaction.put(Vote(voter=voter, option=option), ballot.serial, voter)
        transaction.emit("ballot.cast", id=_id_of(transaction), agent=voter)
        votes[voter] = option
        if ballot.voters and votes.keys() >= set(ballot.voters):
            _close(transaction, ballot)
        return _status(transaction, ballot, votes)

    request = params.request_id
    return await transactions.change(
        holder.daemon, found.project, found.name, request, BallotStatus, decide
    )


@shared_method("ballot.status")
async def status(holder: Holder, params: BallotParams) -> BallotStatus:
    """How many have voted, and never how."""
    transaction = await params.transaction(holder)
    return _status(transaction, *await _read(transaction))


class TallyBallotParams(BallotParams):
    close: bool = Field(False, description="Close it first, with the votes that are in.")


@shared_method("ballot.tally")
async def tally(holder: Holder, params: TallyBallotParams) -> BallotTally:
    """The result of a closed ballot."""

    async def decide(transaction: Transaction) -> BallotTally:
        ballot, votes = await _read(transaction, strict=True)
        if ballot.status == "open" and not params.close:
            message = (
                f"Ballot '{_id_of(transaction)}' is sealed while it is open: {len(votes)} voted."
            )
            raise Refused("ballot_sealed", message, "Wait for the voters, or pass --close.")
        if ballot.status == "open":
            _close(transaction, ballot)
        counts = Counter(votes.values())
        leading = [option for option, n in counts.items() if n == max(counts.values())]
        return BallotTally(
            ballot_id=_id_of(transaction),
            total_votes=len(votes),
            tally={option: counts[option] for option in ballot.options},
            winner=leading[0] if len(leading) == 1 else None,
        )

    found, request = await params.transaction(holder), params.request_id
    return await transactions.change(
        holder.daemon, found.project, found.name, request, BallotTally, decide
    )
