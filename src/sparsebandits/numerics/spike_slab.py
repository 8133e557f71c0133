"""A collapsed Gibbs sampler for spike-and-slab regression, over several models that share one support.

Model a has rewards y = Z β_a + noise of variance σ². A term is in every model or in none; if it is in,
its weights are N(0, σ² g). Weights and σ² are integrated out. The support's size m has prior mass
∝ (m + 1)^−size_decay, and the share of variance explained, mg / (1 + mg), has a Beta prior (after Guan
and Stephens 2011). Every term's score is kept current as in Tipping and Faul (2003), so looking at a
term costs O(1), and adding or dropping one costs O(m × terms).
"""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.numerics.jit import compiled, helper

_SWEEPS_A_RATIO = 4


class Prior(NamedTuple):
    """The prior over supports and g."""

    total: int  # the number of terms, of which the sampler may be shown only some
    size_decay: float
    explained: float  # the Beta prior's two shapes
    unexplained: float
    most_ratio: float  # g is capped, which bounds the condition number where terms are collinear


class Chain(NamedTuple):
    """The sampler's state. With C the rewards' covariance under the current support, in units of σ²:"""

    members: Indices  # the terms that are in, in the order of `mean` and `covariance`
    place: Indices  # each term's position among the members, or −1
    spread: Matrix  # models × terms: zᵀC⁻¹z
    fit: Matrix  # models × terms: zᵀC⁻¹y
    mean: Matrix  # models × members
    covariance: Matrix  # models × members × members


@helper
def log_prior(prior: Prior, size: int, ratio: float) -> float:
    """The prior of the support's size and of log g, less the choice of which terms."""
    signal = max(size, 1) * ratio
    share = prior.explained * math.log(signal) - (prior.explained + prior.unexplained) * math.log1p(signal)
    return share - prior.size_decay * math.log(size + 1)


@helper
def _log_odds_to_grow(prior: Prior, size: int, ratio: float) -> float:
    if size < 0 or size >= prior.total:
        return 0.0
    return (
        log_prior(prior, size + 1, ratio) - log_prior(prior, size, ratio) + math.log((size + 1) / (prior.total - size))
    )


@helper
def _shift(
    chain: Chain,
    gram: Matrix,
    model: int,
    size: int,
    along: Vector,
    echo: Vector,
    sign: float,
    pivot: float,
    step: float,
) -> None:
    """The rank-one change that adding (sign 1) or dropping (sign −1) a term makes to one model."""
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
def _add(chain: Chain, grams: Matrix, size: int, term: int, ratio: float, along: Vector, echo: Vector) -> float:
    """Bring a term in, and return the fall in the residual sum of squares."""
    fall = 0.0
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
        pivot = max(pivot, 0.0) + 1 / ratio
        weight = chain.fit[model, term] / pivot
        fall += weight * weight * pivot
        for j in range(len(echo)):
            echo[j] = row[j]
        _shift(chain, grams[model], model, size, along, echo, 1.0, pivot, weight)
        for i in range(size):
            covariance[i, size] = covariance[size, i] = -along[i] / math.sqrt(pivot)
        covariance[size, size] = 1 / pivot
        chain.mean[model, size] = weight
    chain.members[size] = term
    chain.place[term] = size
    return fall


@helper
def _drop(chain: Chain, grams: Matrix, size: int, term: int, along: Vector, echo: Vector) -> None:
    gone, last = chain.place[term], size - 1
    for model in range(len(grams)):
        covariance = chain.covariance[model]
        for i in range(size):
            along[i] = covariance[gone, i]
        echo.fill(0.0)
        pivot = along[gone]
        _shift(chain, grams[model], model, size, along, echo, -1.0, pivot, chain.mean[model, gone] / pivot)
        chain.mean[model, gone] = chain.mean[model, last]
        for i in range(last):
            covariance[gone, i] = covariance[i, gone] = covariance[last, i]
        covariance[gone, gone] = covariance[last, last]
    chain.members[gone] = chain.members[last]
    chain.place[chain.members[gone]] = gone
    chain.place[term] = -1


@helper
def _log_evidence(grams: Matrix, moments: Matrix, squares: float, rows: float, members: Indices, ratio: float) -> float:
    """log p(y | support, g), by Cholesky factors."""
    size = len(members)
    factor, solved = np.empty((size, size)), np.empty(size)
    log_determinant, residual = 0.0, squares
    for model in range(len(grams)):
        for i in range(size):
            line = factor[i]
            for j in range(i + 1):
                total, other = grams[model, members[i], members[j]], factor[j]
                for n in range(j):
                    total -= line[n] * other[n]
                line[j] = total / other[j] if j < i else math.sqrt(max(total, 0.0) + 1 / ratio)
            total = moments[model, members[i]]
            for n in range(i):
                total -= line[n] * solved[n]
            solved[i] = total / line[i]
            residual -= solved[i] ** 2
            log_determinant += math.log(line[i] ** 2 * ratio)
    return -0.5 * (log_determinant + rows * math.log(max(residual, 1e-12 * squares)))


@helper
def _next_ratio(
    prior: Prior,
    grams: Matrix,
    moments: Matrix,
    squares: float,
    rows: float,
    members: Indices,
    ratio: float,
    rng: Random,
) -> float:
    """Metropolis steps on log g: a wide one, then narrower ones."""
    size, ratio = len(members), min(ratio, prior.most_ratio)
    current = _log_evidence(grams, moments, squares, rows, members, ratio) + log_prior(prior, size, ratio)
    for reach in (3.0, 1.0):
        proposed = ratio * math.exp(reach * (2 * rng.random() - 1) * (0.25 + 1.5 / math.sqrt(size + 2)))
        if 1e-6 < proposed < prior.most_ratio:
            score = _log_evidence(grams, moments, squares, rows, members, proposed) + log_prior(prior, size, proposed)
            if math.log(1 - rng.random()) < score - current:
                ratio, current = proposed, score
    return ratio


@compiled
def sample_supports(
    grams: Matrix,
    moments: Matrix,
    squares: float,
    rows: float,
    inside: Mask,
    ratio: float,
    groups: Indices,
    handicaps: Vector,
    prior: Prior,
    sweeps: int,
    work: float,
    rng: Random,
) -> tuple[Matrix, Matrix, float, float, float, int]:
    """Run the chain from the support `inside`, which is updated in place, for `sweeps` or about `work` flops.

    `grams` (models × terms × terms), `moments` (models × terms) and `squares` are ZᵀZ, Zᵀy and yᵀy, over
    `rows` degrees of freedom. `handicaps` is added to the terms' prior log odds,
    and `groups` numbers them from 0 by feature. Returns the posterior mean of the weights; for each term
    its chance of being in, its group's chance, and its expected squared weight;
    the mean of σ²; the typical g; the last g; and the sweeps made.
    """
    models, terms = moments.shape
    chain = Chain(
        np.zeros(terms, np.intp),
        np.zeros(terms, np.intp),
        np.zeros((models, terms)),
        np.zeros((models, terms)),
        np.zeros((models, terms)),
        np.empty((models, terms, terms)),
    )
    along, echo = np.zeros(terms), np.zeros(terms)
    weights, summary, in_group = np.zeros((models, terms)), np.zeros((3, terms)), np.zeros(terms, np.intp)
    size, residual, noise, log_ratio, counted, spent = 0, squares, 0.0, 0.0, 0.0, 0.0

    for sweep in range(sweeps):
        if sweep % _SWEEPS_A_RATIO == 0:
            members = np.nonzero(inside)[0]
            ratio = _next_ratio(prior, grams, moments, squares, rows, members, ratio, rng)
            chain.place.fill(-1)
            in_group.fill(0)
            for model in range(models):
                for term in range(terms):
                    chain.spread[model, term], chain.fit[model, term] = (
                        grams[model, term, term],
                        moments[model, term],
                    )
            size, residual = 0, squares
            for member in members:
                residual -= _add(chain, grams, size, int(member), ratio, along, echo)
                in_group[groups[member]] += 1
                size += 1
            spent += models * size * size * terms
        # Later sweeps count for more, which stands in for a burn-in of unknown length.
        share = min(sweep + 1.0, 8.0)
        to_grow, to_stay = _log_odds_to_grow(prior, size, ratio), _log_odds_to_grow(prior, size - 1, ratio)
        for term in range(terms):
            place = chain.place[term]
            residual = max(residual, 1e-12 * squares)
            fall, growth, log_growth, energy, doubt = 0.0, 1.0, 0.0, 0.0, 0.0
            for model in range(models):
                if place < 0:
                    pivot = max(chain.spread[model, term], 0.0) + 1 / ratio
                    weight = chain.fit[model, term] / pivot
                else:
                    pivot = max(1 / chain.covariance[model, place, place], 1 / ratio)
                    weight = chain.mean[model, place]
                fall += weight * weight * pivot
                energy += weight * weight
                doubt += 1 / pivot
                growth *= pivot * ratio
                if growth > 1e200:
                    log_growth, growth = log_growth + math.log(growth), 1.0
            without = residual if place < 0 else residual + fall
            within = max(without - fall, 1e-12 * squares)
            odds = 0.5 * (rows * math.log(without / within) - log_growth - math.log(growth))
            chance = 1 / (1 + math.exp(-odds - handicaps[term] - (to_grow if place < 0 else to_stay)))

            others = in_group[groups[term]] - (place >= 0)
            summary[0, term] += share * chance
            summary[1, term] += share * (1.0 if others else chance)
            summary[2, term] += share * chance * (energy + doubt * within / rows) / models
            if (rng.random() < chance) == (place >= 0):
                continue
            if place < 0:
                _add(chain, grams, size, term, ratio, along, echo)
            else:
                _drop(chain, grams, size, term, along, echo)
            inside[term] = place < 0
            size, residual = (size + 1, within) if place < 0 else (size - 1, without)
            in_group[groups[term]] = others + (place < 0)
            to_grow, to_stay = (
                _log_odds_to_grow(prior, size, ratio),
                _log_odds_to_grow(prior, size - 1, ratio),
            )
            spent += models * (size + 4) * (terms + 2 * size)

        for model in range(models):
            for i in range(size):
                weights[model, chain.members[i]] += share * chain.mean[model, i]
        noise += share * residual / rows
        log_ratio += share * math.log(ratio)
        counted += share
        spent += 100 * terms * models
        if spent > work and sweep >= 2:
            break
    return (
        weights / counted,
        summary / counted,
        noise / counted,
        math.exp(log_ratio / counted),
        ratio,
        sweep + 1,
    )
