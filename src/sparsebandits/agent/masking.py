"""All the text that an agent holds outside its log, and how each part is masked when the agent is stored.

A mask replaces a value of a mapping, and never changes one. Masking again changes nothing.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from sparsebandits.acquisition.order import Order
from sparsebandits.features.encoder import Encoder
from sparsebandits.storage.situations import as_json, situation_from

Masks = list[tuple[dict[Any, Any], Callable[[Any], Any]]]


def masks_of(encoder: Encoder, usual_rows: dict[int, Any]) -> Masks:
    """Those of the sample of usual values, and of the features that arms last had."""
    masks: Masks = [(usual_rows, functools.partial(_masked_row, encoder))]
    masks.append((encoder.arm_names.features, encoder.maskers()[1]))
    if encoder.standing:
        masks.append((encoder.standing.records, encoder.maskers()[1]))
    return masks


def masked_order(encoder: Encoder, order: Order) -> Order:
    """An open request's values so far. They are bound for the log, so a database masks them only when it is pruned."""
    of_context, of_arms = encoder.maskers()
    return dataclasses.replace(order, context=of_context(order.context), arm_features=of_arms(order.arm_features))


def _masked_row(encoder: Encoder, row: tuple[str | None, str | None]) -> tuple[str | None, str | None]:
    situation, (of_context, of_arms) = situation_from(row[0], None, row[1]), encoder.maskers(may_teach=False)
    return as_json(of_context(situation.context)), as_json(of_arms(situation.arm_features))
