"""What a policy would have read in a logged row, and how much of that the row has."""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.acquisition import buying
from sparsebandits.acquisition.affordable import NOTHING
from sparsebandits.agent.logs.log import Logged
from sparsebandits.core.basket import Basket
from sparsebandits.core.records import Reading
from sparsebandits.core.types import Indices
from sparsebandits.loop.loop import Loop


class Wants(NamedTuple):
    """What it is given; the cost of all that it wanted, or NaN with no prices; and what it is `lacking`."""

    reading: Reading | None
    cost: float
    lacking: Indices


def wants(loop: Loop, row: Logged) -> Wants:
    """It tries nothing out. What the logger had in hand, it has in hand too."""
    held, problem = loop.reading_of(row.read), loop.problem
    buyer, wanted = loop.buyer(), None if loop.buyer() else loop.request()
    if held is None and not problem.is_priced:
        return Wants(wanted, math.nan, NOTHING)
    known = np.arange(problem.features)
    logged = known if held is None else held.features
    paid = problem.on_sale() if row.bought is None else loop.encoder.positions_of(row.bought)
    in_hand = np.setdiff1d(logged, paid).tolist()
    if buyer is None:
        features = known if wanted is None else wanted.features
        bought = problem.cheapest_order(np.setdiff1d(features, in_hand), in_hand) if problem.is_priced else None
        reading = wanted if held is None else Reading(np.intersect1d(features, logged))
        return Wants(reading, math.nan if bought is None else problem.cost(bought), np.setdiff1d(features, logged))
    previews = loop.previews(row.situation)
    basket = freely = buying.fill(buyer, Basket(problem, None, in_hand), previews)
    if len(lacking := np.setdiff1d(freely.read(), logged)):
        basket = buying.fill(buyer, Basket(problem, None, in_hand, (), np.setdiff1d(known, logged).tolist()), previews)
    return Wants(Reading(basket.read()), freely.spent, lacking)
