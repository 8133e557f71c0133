"""A collapsed Gibbs sampler for spike-and-slab regression, over several models that share one support.

Model a has rewards y = Z β_a + noise of variance σ². A term is in every model or in none; if it is in,
its weights are N(0, σ² g), and g is called `slab` here. Weights and σ² are integrated out. The support's
size m has prior mass ∝ (m + 1)^−size_decay, and the share of variance explained, mg / (1 + mg), has a Beta
prior (after Guan and Stephens 2011). Every term's score is kept current as in Tipping and Faul (2003), so
looking at a term costs O(1), and adding or dropping one costs O(m × terms).
"""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.numerics.jit import compiled, helper

_SWEEPS_A_SLAB = 4


class Sums(NamedTuple):
    """All that the sampler needs of the rows."""

    grams: Matrix  # models × terms × terms: ZᵀZ
    moments: Matrix  # models × terms: Zᵀy
    squares: float  # yᵀy, over all models
    rows: float  # the degrees of freedom


class Prior(NamedTuple):
    """The prior over supports and g."""

    total: int  # the number of terms, of which the sampler may be shown only some
    size_decay: float
    explained: float  # the Beta prior's two shapes
    unexplained: float
    most_slab: float  # g is capped, which bounds the condition number where terms are collinear
    extra_log_odds: Vector  # added to each term's log odds of being in


class Effort(NamedTuple):
    """The chain stops at whichever comes first, but makes at least three sweeps."""

    sweeps: int
    flops: float


class Averages(NamedTuple):
    """Posterior means."""

    weights: Matrix  # models × terms
    inclusion: Vector  # each term's probability of being in
    group_inclusion: Vector  # the probability that any term of its group is in
    squared_weights: Vector  # each term's, averaged over the models
    noise: float  # σ²
    typical_slab: float  # the geometric mean of g
    last_slab: float  # where the chain stands
    sweeps: int


class Tally(NamedTuple):
    """What a run adds up, and its room to do so."""

    seen: Matrix  # 3 × terms: what `_sweep` saw last,
    totals: Matrix  # and the weighted sums of that
    weights: Matrix  # models × terms: the weighted sums of the members' means
    listed: Indices  # room for the members, rising


class Chain(NamedTuple):
    """The sampler's state. With C the rewards' covariance under the current support, in units of σ²:"""

    members: Indices  # the terms that are in, in the order of `mean` and `covariance`
    place: Indices  # each term's position among the members, or −1
    in_group: Indices  # how many terms of each group are in
    spread: Matrix  # models × terms: zᵀC⁻¹z
    fit: Matrix  # models × terms: zᵀC⁻¹y
    mean: Matrix  # models × members
    covariance: Matrix  # models × members × members
    along: Vector  # room for a move's direction among the members,
    echo: Vector  # and for what it does to every term


@helper
def log_prior(prior: Prior, size: int, slab: float) -> float:
    """The prior of the support's size and of log g, less the choice of which terms."""
    signal = max(size, 1) * slab
    share = prior.explained * math.log(signal) - (prior.explained + prior.unexplained) * math.log1p(signal)
    return share - prior.size_decay * math.log(size + 1)


@helper
def _log_odds_to_grow(prior: Prior, size: int, slab: float) -> float:
    """The prior's log odds that one given term joins `size` others."""
    if size < 0 or size >= prior.total:
        return 0.0
    return log_prior(prior, size + 1, slab) - log_prior(prior, size, slab) + math.log((size + 1) / (prior.total - size))


@helper
def _shift(chain: Chain, gram: Matrix, model: int, size: int, sign: float, pivot: float, step: float) -> None:
    """The rank-one change that adding (sign 1) or dropping (sign −1) a term makes to one model."""
    along, echo = chain.along, chain.echo
    covariance, spread, fit = chain.covariance[model], chain.spread[model], chain.fit[model]
    for i in range(size):
        row, weight = gram[chain.members[i]], along[i]
        for j in range(len(echo)):
            echo[j] -= weight * row[j]
        chain.mean[model, i] -= step * weight
        along[i] /= math.sqrt(pivot)
    # Written as ±uuᵀ the matrix stays exactly symmetric; any asymmetry would grow with each move.
    for i in range(size):
        target, scaled = covariance[i], sign * along[i]
        for j in range(size):
            target[j] += scaled * along[j]
    for j in range(len(echo)):
        spread[j] -= sign / pivot * echo[j] * echo[j]
        fit[j] -= step * echo[j]


@helper
def _add(chain: Chain, grams: Matrix, size: int, term: int, slab: float) -> float:
    """Bring a term in, and return the fall in the residual sum of squares."""
    along, echo, fall = chain.along, chain.echo, 0.0
    for model in range(len(grams)):
        covariance, row = chain.covariance[model], grams[model, term]
        for i in range(size):
            echo[i] = row[chain.members[i]]
        for i in range(size):
            total, line = 0.0, covariance[i]
            for j in range(size):
                total += line[j] * echo[j]
            along[i] = total
        pivot = row[term]
        for i in range(size):
            pivot -= along[i] * echo[i]
        pivot = max(pivot, 0.0) + 1 / slab
        weight = chain.fit[model, term] / pivot
        fall += weight * weight * pivot
        for j in range(len(echo)):
            echo[j] = row[j]
        _shift(chain, grams[model], model, size, 1.0, pivot, weight)
        for i in range(size):
            covariance[i, size] = covariance[size, i] = -along[i] / math.sqrt(pivot)
        covariance[size, size] = 1 / pivot
        chain.mean[model, size] = weight
    chain.members[size] = term
    chain.place[term] = size
    return fall


@helper
def _drop(chain: Chain, grams: Matrix, size: int, term: int) -> None:
    """Take a term out, and move the last member into its place."""
    along, echo = chain.along, chain.echo
    gone, last = chain.place[term], size - 1
    for model in range(len(grams)):
        covariance = chain.covariance[model]
        for i in range(size):
            along[i] = covariance[gone, i]
        echo.fill(0.0)
        pivot = along[gone]
        _shift(chain, grams[model], model, size, -1.0, pivot, chain.mean[model, gone] / pivot)
        chain.mean[model, gone] = chain.mean[model, last]
        for i in range(last):
            covariance[gone, i] = covariance[i, gone] = covariance[last, i]
        covariance[gone, gone] = covariance[last, last]
    chain.members[gone] = chain.members[last]
    chain.place[chain.members[gone]] = gone
    chain.place[term] = -1


@helper
def _log_evidence(chain: Chain, sums: Sums, members: Indices, slab: float) -> float:
    """log p(y | support, g) = −½ Σ_a log |I + g Z_aᵀZ_a| − n/2 log Σ_a y_aᵀC_a⁻¹y_a, by Cholesky factors.

    It works in the chain's room, so the chain must be restarted afterwards.
    """
    grams, moments, squares, rows = sums
    size = len(members)
    factor, solved = chain.covariance[0], chain.along
    log_determinant, residual = 0.0, squares
    for model in range(len(grams)):
        for i in range(size):
            line = factor[i]
            for j in range(i + 1):
                total, other = grams[model, members[i], members[j]], factor[j]
                for n in range(j):
                    total -= line[n] * other[n]
                line[j] = total / other[j] if j < i else math.sqrt(max(total, 0.0) + 1 / slab)
            total = moments[model, members[i]]
            for n in range(i):
                total -= line[n] * solved[n]
            solved[i] = total / line[i]
            residual -= solved[i] ** 2
            log_determinant += math.log(line[i] ** 2 * slab)
    return -0.5 * (log_determinant + rows * math.log(max(residual, 1e-12 * squares)))


@helper
def _next_slab(chain: Chain, prior: Prior, sums: Sums, members: Indices, slab: float, rng: Random) -> float:
    """Metropolis steps on log g: a wide one, then narrower ones."""
    size, slab = len(members), min(slab, prior.most_slab)
    current = _log_evidence(chain, sums, members, slab) + log_prior(prior, size, slab)
    for reach in (3.0, 1.0):
        proposed = slab * math.exp(reach * (2 * rng.random() - 1) * (0.25 + 1.5 / math.sqrt(size + 2)))
        if 1e-6 < proposed < prior.most_slab:
            score = _log_evidence(chain, sums, members, proposed) + log_prior(prior, size, proposed)
            if math.log(1 - rng.random()) < score - current:
                slab, current = proposed, score
    return slab


def _empty_chain(models: int, terms: int) -> Chain:
    return Chain(
        np.zeros(terms, np.intp),
        np.zeros(terms, np.intp),
        np.zeros(terms, np.intp),
        np.zeros((models, terms)),
        np.zeros((models, terms)),
        np.zeros((models, terms)),
        np.empty((models, terms, terms)),
        np.zeros(terms),
        np.zeros(terms),
    )


@helper
def _restart(chain: Chain, sums: Sums, members: Indices, slab: float) -> float:
    """Build the state for these members from the empty support, where C = I. Returns the residual yᵀC⁻¹y."""
    chain.place.fill(-1)
    for model in range(len(sums.grams)):
        for term in range(len(chain.place)):
            chain.spread[model, term], chain.fit[model, term] = sums.grams[model, term, term], sums.moments[model, term]
    residual = sums.squares
    for size, member in enumerate(members):
        residual -= _add(chain, sums.grams, size, int(member), slab)
    return residual


@helper
def _conditional(chain: Chain, term: int, slab: float) -> tuple[float, float, float, float]:
    """A term's weights given the other members: means w = q / (s + 1/g), precisions s + 1/g, in units of σ².

    s and q are zᵀC⁻¹z and zᵀC⁻¹y without the term (Tipping and Faul 2003). Returns, summed over the models:
    the fall in the residual, w² (s + 1/g); the growth of log |C|, log(1 + gs); w²; and the variance 1 / (s + 1/g).
    """
    place = chain.place[term]
    fall, growth, log_growth, squares, variance = 0.0, 1.0, 0.0, 0.0, 0.0
    for model in range(len(chain.fit)):
        if place < 0:
            precision = max(chain.spread[model, term], 0.0) + 1 / slab
            weight = chain.fit[model, term] / precision
        else:
            precision = max(1 / chain.covariance[model, place, place], 1 / slab)
            weight = chain.mean[model, place]
        fall += weight * weight * precision
        squares += weight * weight
        variance += 1 / precision
        growth *= precision * slab  # a product spares a logarithm for each model
        if growth > 1e200:
            log_growth, growth = log_growth + math.log(growth), 1.0
    return fall, log_growth + math.log(growth), squares, variance


@helper
def _inclusion_probability(
    without: float, within: float, rows: float, log_growth: float, log_prior_odds: float
) -> float:
    """P(in | the rest), from the Bayes factor (residual without / residual within)^(n/2) / √(growth of |C|)."""
    return 1 / (1 + math.exp(-0.5 * (rows * math.log(without / within) - log_growth) - log_prior_odds))


@helper
def _sweep(
    chain: Chain, sums: Sums, prior: Prior, groups: Indices, slab: float, residual: float, seen: Matrix, rng: Random
) -> tuple[float, float]:
    """Draw each term in or out, given the rest. Returns the residual and the flops of the moves.

    `seen`, 3 × terms, gets each term's probability, its group's probability and its expected squared weight.
    """
    models, terms = sums.moments.shape
    size, in_group, flops, least = 0, chain.in_group, 0.0, 1e-12 * sums.squares
    in_group.fill(0)
    for term in range(terms):
        size += chain.place[term] >= 0
        in_group[groups[term]] += chain.place[term] >= 0
    to_grow, to_stay = _log_odds_to_grow(prior, size, slab), _log_odds_to_grow(prior, size - 1, slab)
    for term in range(terms):
        is_in, residual = chain.place[term] >= 0, max(residual, least)
        fall, log_growth, squares, variance = _conditional(chain, term, slab)
        without = residual + fall if is_in else residual
        within = max(without - fall, least)
        log_prior_odds = prior.extra_log_odds[term] + (to_stay if is_in else to_grow)
        probability = _inclusion_probability(without, within, sums.rows, log_growth, log_prior_odds)
        seen[0, term] = probability
        seen[1, term] = 1.0 if in_group[groups[term]] > is_in else probability
        seen[2, term] = probability * (squares + variance * within / sums.rows) / models
        if (rng.random() < probability) == is_in:
            continue
        if is_in:
            _drop(chain, sums.grams, size, term)
            size, residual, to_grow, to_stay = size - 1, without, to_stay, _log_odds_to_grow(prior, size - 2, slab)
        else:
            _add(chain, sums.grams, size, term, slab)
            size, residual, to_grow, to_stay = size + 1, within, _log_odds_to_grow(prior, size + 1, slab), to_grow
        in_group[groups[term]] += -1 if is_in else 1
        flops += models * (size + 4) * (terms + 2 * size)
    return residual, flops


def sample_supports(
    sums: Sums, prior: Prior, groups: Indices, inside: Mask, slab: float, effort: Effort, rng: Random
) -> Averages:
    """Run the chain on from `slab` and the support `inside`, which is updated in place.

    `groups` numbers the terms from 0 by feature.
    """
    models, terms = sums.moments.shape
    tally = Tally(np.zeros((3, terms)), np.zeros((3, terms)), np.zeros((models, terms)), np.zeros(terms, np.intp))
    chain = _empty_chain(models, terms)
    noise, log_slab, counted, slab, sweeps = _run(chain, tally, sums, prior, groups, inside, slab, effort, rng)
    means, typical = tally.totals / counted, math.exp(log_slab / counted)
    return Averages(tally.weights / counted, means[0], means[1], means[2], noise / counted, typical, slab, sweeps)


@compiled
def _run(
    chain: Chain,
    tally: Tally,
    sums: Sums,
    prior: Prior,
    groups: Indices,
    inside: Mask,
    slab: float,
    effort: Effort,
    rng: Random,
) -> tuple[float, float, float, float, int]:
    """The sweeps. Returns the weighted sums of σ² and of log g, the sum of the weights, the last g, and the sweeps."""
    (models, terms), (seen, totals, weights, listed) = sums.moments.shape, tally
    residual, noise, log_slab, counted, flops = sums.squares, 0.0, 0.0, 0.0, 0.0
    for sweep in range(effort.sweeps):
        if sweep % _SWEEPS_A_SLAB == 0:
            size = 0
            for term in range(terms):
                listed[size] = term
                size += inside[term]
            members = listed[:size]
            slab = _next_slab(chain, prior, sums, members, slab, rng)
            residual = _restart(chain, sums, members, slab)
            flops += models * len(members) ** 2 * terms
        residual, moves = _sweep(chain, sums, prior, groups, slab, residual, seen, rng)
        # Later sweeps count for more, which stands in for a burn-in of unknown length.
        share = min(sweep + 1.0, 8.0)
        for term in range(terms):
            inside[term] = chain.place[term] >= 0
            for measure in range(3):
                totals[measure, term] += share * seen[measure, term]
            for model in range(models if inside[term] else 0):
                weights[model, term] += share * chain.mean[model, chain.place[term]]
        noise += share * residual / sums.rows
        log_slab += share * math.log(slab)
        counted += share
        flops += moves + 100 * terms * models
        if flops > effort.flops and sweep >= 2:
            break
    return noise, log_slab, counted, slab, sweep + 1
