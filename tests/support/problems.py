"""Random problems for the solvers, and the cost of all their plans by plain enumeration."""

import random
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF, Link, Peak, Price, Problem, Span, Terminal


class Countdown(Deadline):
    """A deadline that expires after so many looks at it, whatever the clock says."""

    def __init__(self, looks):
        super().__init__(INF)
        self.looks = looks

    @property
    def left(self):
        self.looks -= 1
        return 60.0 if self.looks >= 0 else 0.0

    def share(self, part, at_least=0.0):
        return self


def ample():
    return Deadline(600)


def _costs(rng, size, most, forbidden):
    return np.array(
        [INF if rng.random() < forbidden else rng.randint(0, most) for _ in range(size)], float
    )


def _price(rng, keys, scale):
    density = rng.choice((0.4, 0.7, 1))
    pairs = [pair for pair in product(range(keys), repeat=2) if rng.random() < density]
    sources, targets = (np.array([pair[at] for pair in pairs], np.intp) for at in (0, 1))
    groups = (np.array([rng.randrange(3) for _ in range(keys)], np.intp) for _ in range(2))
    no_hub = rng.choice((0, 0, 0.3, 1))
    return Price(
        *(sources, targets, _costs(rng, len(pairs), 40, 0) * scale, *groups),
        leave=_costs(rng, keys, 6, no_hub) * scale,
        enter=_costs(rng, keys, 6, no_hub / 2) * scale,
        remake=_costs(rng, keys, 60, rng.choice((0.5, 1, 1))) * scale,
    )


@cache
def problem(seed, budgeted=False):
    """Three to six nodes, in cycles. A budget is at most what the free optimum would draw."""
    rng = random.Random(seed)
    sizes = [rng.choice((1, 2, 3, 3, 4)) for _ in range(rng.randint(3, 6))]
    scale = rng.choice((1, 1, 1, 1000, 2**30))
    costs = [_costs(rng, size, 12, 0.05 * (size > 1)) * scale for size in sizes]

    def terminal(keys):
        node = rng.randrange(len(sizes))
        return Terminal(node, np.array([rng.randrange(keys) for _ in range(sizes[node])], np.intp))

    links = []
    for _ in range(rng.randint(3, 7)):
        keys = rng.randint(2, 4)
        users = tuple(terminal(keys) for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 3, 4, 5, 6))))
        links.append(
            Link(_price(rng, keys, scale), terminal(keys), users, rng.choice((0, 2, 4, 6, 7)))
        )
    usage = {
        node: np.array([rng.choice((0, 0, 2, 4)) for _ in range(size)], float)
        for node, size in enumerate(sizes)
        if rng.random() < 0.3
    }
    free = Problem(costs, links, usage)
    if not budgeted:
        return free
    _, used = min(
        min(outcomes(free, c).items(), key=lambda o: o[::-1])[::-1] for c in choices(free)
    )
    return replace(free, budget=rng.randint(0, used))


@cache
def crowded(seed):
    """A problem whose nodes hold more than there is room for, at some of four points."""
    rng, one = random.Random(seed), problem(seed, seed % 3 == 0)
    spans = [
        Span(node, *sorted(rng.choices(range(4), k=2)), _costs(rng, len(costs), 9, 0))
        for node, costs in enumerate(one.costs)
    ]
    rates = np.array([rng.choice((1, 3, 12)) for _ in range(4)], float)
    return replace(one, peak=Peak(spans, rates, rng.randint(2, 10)), fixed=5)


def overflow(problem, choice):
    peak = problem.peak
    costs = [0]
    for point, rate in enumerate(peak.rates if peak else ()):
        held = sum(s.sizes[choice[s.node]] for s in peak.spans if s.first <= point <= s.last)
        costs.append(rate * (held - peak.room))
    return max(costs)


def chain(seed):
    """Five nodes in a row."""
    rng, keys = random.Random(seed), np.arange(3)
    links = [Link(_price(rng, 3, 1), Terminal(n, keys), (Terminal(n + 1, keys),)) for n in range(4)]
    return Problem([_costs(rng, 3, 12, 0.05) for _ in range(5)], links)


def choices(problem, keep=None):
    return product(*(map(int, rows) for rows in keep or [range(len(c)) for c in problem.costs]))


def ways(price, source, target):
    """The cost without through the hub, and by it, read from the definition."""
    pairs = zip(price.sources.tolist(), price.targets.tolist(), price.listed.tolist(), strict=True)
    near = min(
        [price.remake[target], *(cost for s, t, cost in pairs if (s, t) == (source, target))]
    )
    apart = price.source_groups[source] != price.target_groups[target]
    return near, price.leave[source] + price.enter[target] if apart else INF


def conversions(problem, choice):
    """Each link's number with a source key and a distinct key that its users want."""
    for number, link in enumerate(problem.links):
        source = int(link.source.keys[choice[link.source.node]])
        for target in {int(user.keys[choice[user.node]]) for user in link.users}:
            yield number, source, target


def _own(problem, choice):
    cost = sum(costs[row] for costs, row in zip(problem.costs, choice, strict=True))
    cost += problem.fixed + overflow(problem, choice)
    return cost, sum(int(usage[choice[node]]) for node, usage in problem.usage.items())


def outcomes(problem, choice):
    """For each amount that a choice can draw, its least cost."""
    cost, used = _own(problem, choice)
    best = {used: cost}
    for number, source, target in conversions(problem, choice):
        link, before, best = problem.links[number], best, {}
        near, hub = ways(link.price, source, target)
        for used, cost in before.items():
            for total, more in ((used, near), (used + link.size, hub)):
                best[total] = min(best.get(total, INF), cost + more)
    return best


@cache
def plans(problem):
    """The least cost of every choice within the budget."""
    return {
        choice: min(
            (cost for used, cost in outcomes(problem, choice).items() if used <= problem.budget),
            default=INF,
        )
        for choice in choices(problem)
    }


def optimum(problem, keep=None):
    return min(plans(problem)[choice] for choice in choices(problem, keep))


def assert_genuine(problem, solution):
    """The solution costs and draws what it says, within the budget."""
    cost, used = _own(problem, solution.choice)
    for number, source, target in conversions(problem, solution.choice):
        link, hub = problem.links[number], (number, target) in solution.hub
        cost += ways(link.price, source, target)[hub]
        used += link.size * hub
    assert (solution.cost, solution.used) == (cost, used)
    assert cost < INF and used <= problem.budget


def some_rows(problem, seed):
    """A random part of each node's candidates."""
    rng = random.Random(seed)
    kept = (rng.sample(range(len(c)), max(len(c) - rng.randrange(2), 1)) for c in problem.costs)
    return [np.array(sorted(rows)) for rows in kept]
