"""The exact optimum of a small kernel, in plain Python.

It shares the rules, the weights and `route` with the planner. It has its own candidates, with
every `inst_data`, and none of the planner's tables, prices, bounds or solvers. Nodes are tried one
after another; partial plans merge only if they agree on all that later nodes can see.
Spills are left out: tests/solvers enumerates those.
"""

from functools import cache, lru_cache
from itertools import pairwise, product
from math import inf, prod

from xeplan.models.claims import OneOrder
from xeplan.models.request import Weights
from xeplan.models.tiling import Axis
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.conversions.routes import route, total_work
from xeplan.planner.search.modes import build_networks

LAST_RESORT = Weights().last_resort


class TooLarge(Exception):
    pass


def divisors(number):
    return [d for d in range(1, number + 1) if number % d == 0]


def _numberings(options):
    """One (count, stride) for each dimension, such that they are digits of one number."""
    for digits in product(*options):
        split = sorted((stride, count) for count, stride in digits if count > 1)
        if all(high % (low * count) == 0 for (low, count), (high, _) in pairwise(split)):
            yield digits


@cache
def tilings(
    shape, subgroups, blocked, rounds=False, lane_counts=(16,), few_lanes=False, runs=(1, 2)
):
    """Every grid and tile that divides `shape`.

    `rounds` adds round-robin blocks. A dimension has one lane, or one of `lane_counts`.
    Lanes hold all the same or all different elements, unless `few_lanes` allows what is between.
    """

    def digits(extent, ids):
        return [(1, 1)] + [(n, s) for n in divisors(extent)[1:] for s in range(1, ids // n + 1)]

    lane_digits = (
        [(n, s) for n, s in digits(e, 16) if 16 % (n * s) == 0 and n in (1, *lane_counts)]
        for e in shape
    )
    found = []
    for grid, lanes in product(
        _numberings([digits(e, subgroups) for e in shape]), _numberings(lane_digits)
    ):
        if 1 < prod(n for n, _ in lanes) < 16 and not few_lanes:
            continue
        axes = [
            [
                Axis(*sg, block, inst, *lane, run)
                for block in (divisors(extent // sg[0]) if rounds else [extent // sg[0]])
                for inst in (divisors(block) if blocked else [block])
                for run in runs
                if inst % (lane[0] * run) == 0
            ]
            for extent, sg, lane in zip(shape, grid, lanes, strict=True)
        ]
        found += product(*axes)
    return found


def _broken(constraints, ports):
    """The price of the constraints that do not hold."""
    cost = 0
    for constraint in constraints:
        if not constraint.claim.holds(ports):
            if not constraint.last_resort:
                return inf
            cost += LAST_RESORT
    return cost


@lru_cache(maxsize=200_000)
def _by_rule(rule, first):
    ports = rule.derive(first)
    return ports, _broken(rule.constraints, ports)


def _inputs(network, node, ports):
    """The cost of computing the node's cheap operands again, in the layouts that it wants."""
    cost, weights = 0, network.mode.setting.weights
    for value, port in {(use.value, use.port) for use in node.uses}:
        if maker := network.recomputed.get(value):
            own, broken = _by_rule(maker.rule, ports[port])
            copied = weights.arithmetic * (_broken(maker.extras, own) > 0)
            once = cost_of(maker.rule.work(own), weights) + copied
            cost += broken + once * maker.executions + _inputs(network, maker, own)
    return cost


def candidates(network, node, last_resort, space):
    """(cost, SLM bytes, ports) for each legal layout of a node, cheapest first."""
    found = []
    for first in tilings(node.rule.shapes[0], node.site.subgroups, network.mode.blocked, **space):
        ports, cost = _by_rule(node.rule, first)
        if cost < inf and (cost := cost + _broken(node.extras, ports)) < inf:
            work = node.rule.work(ports)
            cost += cost_of(work, network.mode.setting.weights) * node.executions
            cost += _inputs(network, node, ports)
            if cost < (inf if last_resort else LAST_RESORT):
                found.append((cost, work.get("slm_bytes", 0), ports))
    return sorted(found)


def _owners(tiling):
    return [axis[:3] for axis in tiling]


class _Solver:
    def __init__(self, network, last_resort, space, effort, second_loads):
        self.network, self.last_resort, self.effort = network, last_resort, effort
        self.options = {n: candidates(network, n, last_resort, space) for n in network.nodes}
        self.ways = cache(self._ways)
        self.again = cache(self._again) if second_loads else lambda flow, wanted: []

    def _again(self, flow, wanted):
        """The cheapest second load that needs no data moved."""
        costs = []
        for cost, _, (loaded, *_) in self.options[flow.node] if flow.repeatable else ():
            if _owners(loaded) == _owners(wanted):
                steps = route(flow.edge, loaded, wanted)
                if steps is not None and all(step.kind == "regroup" for step in steps):
                    repacking = cost_of(total_work(steps), self.network.mode.setting.weights)
                    costs.append(cost + repacking * flow.edge.executions)
        return [(min(costs) + sum(map(self._barrier, flow.couplings)), 0)] if costs else []

    def _ways(self, flow, start, wanted):
        """(cost, SLM bytes) of each way to deliver a value."""
        self.effort -= 50
        steps = route(flow.edge, start, wanted)
        if steps is None:
            return self.again(flow, wanted)
        work = total_work(steps)
        cost = cost_of(work, self.network.mode.setting.weights) * flow.edge.executions
        return [(cost, work["slm_bytes"]), *self.again(flow, wanted)]

    def _coupling(self, coupling, a, b):
        alone = coupling.owners in (None, prod(axis.sg_count for axis in a))
        if alone and (a == b or (coupling.subgroups_only and _owners(a) == _owners(b))):
            return []
        if coupling.barrier is None:
            return [[]]
        return [[(self._barrier(coupling), 0)]]

    def _barrier(self, coupling):
        return self._barrier_before(coupling.barrier)

    def _barrier_before(self, op):
        times = max(self.network.control.at(op).executions, 1)
        return self.network.mode.setting.weights.barrier * times

    def _due(self, node, seen, flows, couplings):
        """The ways to pay for each conversion and coupling that choosing `node` settles."""
        for flow in flows:
            if start := seen.get((flow.node, flow.port)):
                ends = [(use.node, seen.get((use.node, use.port))) for use in flow.uses]
                paid = {end for user, end in ends if node not in (user, flow.node)}
                for wanted in {end for _, end in ends if end} - paid:
                    yield self.ways(flow, start, wanted)
        for coupling in couplings:
            if (coupling.first, 0) in seen and (coupling.second, 0) in seen:
                yield from self._coupling(
                    coupling, seen[coupling.first, 0], seen[coupling.second, 0]
                )

    def solve(self, ceiling, trait):
        network, nodes = self.network, self.network.nodes
        if not all(self.options.values()):
            return {}
        budget = network.mode.setting.slm_bytes - network.own_slm
        ends = {f: {(f.node, f.port), *((u.node, u.port) for u in f.uses)} for f in network.flows}
        ends |= {
            coupling: {(coupling.first, 0), (coupling.second, 0)} for coupling in network.couplings
        }
        fixed = sum(map(self._barrier_before, network.fixed_barriers))
        states, live = {((), 0, ()): fixed}, []
        for at, node in enumerate(nodes):
            later = nodes[at + 1 :]
            room = ceiling - sum(self.options[n][0][0] for n in later)
            flows, couplings = (
                [link for link in links if any(n is node for n, _ in ends[link])]
                for links in (network.flows, network.couplings)
            )
            own = [(node, port) for port in range(len(node.rule.shapes))]
            needed = {e for some in ends.values() if any(n in later for n, _ in some) for e in some}
            before, states, known = states, {}, live + own
            live = [end for end in known if end in needed]
            for (shown, drawn, traits), paid in before.items():
                for cost, draws, ports in self.options[node]:
                    if paid + cost > room:
                        break
                    self.effort -= 1
                    if self.effort < 0:
                        raise TooLarge
                    seen = dict(zip(known, (*shown, *ports), strict=True))
                    totals = [(paid + cost, drawn + draws)]
                    for ways in self._due(node, seen, flows, couplings):
                        totals = [
                            (c + x, d + y) for c, d in totals for x, y in ways if c + x <= room
                        ]
                        if not totals:
                            break
                    for total, used in totals:
                        key = (tuple(seen[e] for e in live), used, traits + trait(node, ports))
                        if used <= budget and total < states.get(key, inf):
                            states[key] = total
        return {key[2]: cost for key, cost in sorted(states.items(), key=lambda s: -s[1])}


def cheapest(
    job,
    ceiling,
    last_resort=False,
    trait=lambda node, ports: (),
    effort=2e6,
    second_loads=True,
    **space,
):
    """For each combination of the nodes' traits, the least cost, if it is within `ceiling`."""
    best = {}
    for network in build_networks(job.kernel, job.setting, job.requested()):
        solver = _Solver(network, last_resort, space, effort, second_loads)
        for traits, cost in solver.solve(ceiling, trait).items():
            best[traits] = min(cost, best.get(traits, inf))
    return best


def owners(tiling, shape, grid, ids):
    """The elements that each subgroup or lane holds, from the definition of a digit."""
    digits = [axis[:3] if grid == "sg" else axis[4:] for axis in tiling]

    def along(at, extent, count, stride, data):
        return [x for x in range(extent) if x // data % count == at // stride % count]

    return tuple(
        frozenset(product(*(along(at, e, *digit) for e, digit in zip(shape, digits, strict=True))))
        for at in range(ids)
    )


def sample(rng, shape, subgroups, number):
    """Random tilings that the grammar allows, with rounds and any grid of lanes."""
    every = tilings(shape, subgroups, True, True, (2, 4, 8, 16), True)
    picked = rng.sample(every, min(number, len(every)))
    return [tiling for tiling in picked if OneOrder().of(tiling)]
