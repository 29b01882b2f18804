"""The answer of `convert` as text for a person."""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.donor import DECLINES, Donor
from xeplan.models.layout import dimensions
from xeplan.models.transfer import Lowering, Transfer
from xeplan.planner.explaining.differences import short

_KINDS = {
    "regroup": "a regroup: every element stays in its lane",
    "lane": "a lane conversion: elements stay in their subgroup, but lanes hold other ones",
    "slm": "an SLM conversion: elements change their subgroup",
}
_VERDICTS = {
    "one op": "lowers as one convert_layout",
    "chain": "lowers only as a chain",
    "no": "does not lower",
}
_MOST_ELEMENTS = 32


def render(transfer: Transfer) -> str:
    return "".join(f"{line}\n" for line in _lines(transfer))


def _price(cost: int, work: dict[str, int]) -> str:
    counts = ", ".join(f"{number:,} {kind}" for kind, number in work.items())
    return f"{cost:,} ({counts})" if counts else f"{cost:,}"


def _lines(transfer: Transfer) -> Iterator[str]:
    yield f"{transfer.type}, {_KINDS[transfer.kind]}"
    yield f"  from {short(transfer.input_layout)}"
    yield f"  to   {short(transfer.target_layout)}"
    yield f"  cost per subgroup: {_price(transfer.cost, transfer.work)}"
    yield from (f"  note: {note}" for note in transfer.notes)
    if transfer.kind == "lane":
        assert transfer.tile and transfer.donor and transfer.schedule
        yield ""
        if transfer.tiles != 1:
            yield f"for each of a subgroup's {transfer.tiles:,} {dimensions(transfer.tile)} tiles:"
        yield from _donor(transfer.donor)
        steps = transfer.schedule
        words = "" if steps.words == steps.shuffles else f" ({steps.words} words)"
        yield (
            f"general schedule: extracts {steps.extracts}, shuffles {steps.shuffles}{words}, "
            f"selects {steps.selects}, for all 16 lanes"
        )
    yield ""
    said: dict[str, list[str]] = {}
    for found in transfer.targets.values():
        lines = list(_lowering(found))
        earlier = next((compiler for compiler, known in said.items() if known == lines), None)
        said[found.compiler] = lines
        verdict, *details = lines
        if earlier and details:
            yield f"{found.compiler}: as on {earlier}"
        else:
            yield f"{found.compiler}: {verdict}"
            yield from details


def _donor(donor: Donor) -> Iterator[str]:
    if donor.declined:
        yield f"donor scheme: declined, {donor.declined}: {DECLINES[donor.declined]}"
        return
    yield (
        f"donor scheme: extracts {donor.extracts}, shuffles {donor.shuffles}, "
        f"for lanes below {donor.period} (slot = lane mod {donor.period})"
    )
    for at, source in enumerate(donor.sources[:_MOST_ELEMENTS]):
        yield f"  element {at}: {source}"
    if len(donor.sources) > _MOST_ELEMENTS:
        yield f"  and {len(donor.sources) - _MOST_ELEMENTS:,} more; `--json` lists them all"


def _lowering(found: Lowering) -> Iterator[str]:
    verdict = _VERDICTS[found.lowers]
    if found.cost is not None and found.work is not None:
        verdict += f"; a plan pays {_price(found.cost, found.work)}"
    elif found.lowers != "no":
        verdict += "; the planner does not use it"
    yield verdict
    if found.lowers == "chain":
        yield f"  as one op, {found.reason}"
    elif found.reason:
        yield f"  {found.reason}"
    for hop in found.chain[:1]:
        yield f"{'from':>12} {short(hop.input_layout)}"
    for hop in found.chain:
        yield f"  {hop.kind:>7} to {short(hop.target_layout)}"
    yield from (f"  note: {note}" for note in found.notes)
