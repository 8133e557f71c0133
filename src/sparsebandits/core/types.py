"""Names for arrays and for the ranges that parameters may take."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # a scipy.sparse CSR array
#: Rows, and the rising positions of the columns that they hold.
Block: TypeAlias = tuple[Matrix | Sparse, Indices]
#: A run of positions among the features, from the first to just past the last.
Span: TypeAlias = tuple[int, int]
Random: TypeAlias = np.random.Generator

Name: TypeAlias = str | int
#: A time is ISO text, so that it keeps its zone.
Cell: TypeAlias = float | str | list[float | str | None] | None
Record: TypeAlias = Mapping[Name, Cell]

Positive: TypeAlias = Annotated[float, Ge(1e-12), Le(1e12)]
NonNegative: TypeAlias = Annotated[float, Ge(0), Le(1e12)]
Share: TypeAlias = Annotated[float, Ge(0), Le(1)]
Probability: TypeAlias = Annotated[float, Gt(0), Lt(1)]
Seed: TypeAlias = Annotated[int, Ge(0), Lt(2**64)]
Count: TypeAlias = Annotated[int, Ge(1), Le(10_000_000)]
#: What a silent decision earns: a number, None if that is unknown, or whichever the caller's reports suggest.
DefaultReward: TypeAlias = float | Literal["auto"] | None
