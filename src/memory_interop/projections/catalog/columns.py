"""One field's values over a stretch of the log: each distinct value once, and for each event a code that names it."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...model.checks import to_json
from ...model.filters import MISSING, Condition

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

ABSENT, UNKNOWN, FIRST_VALUE = range(3)  # codes
NO, MAYBE, YES = range(3)  # verdicts, so ordered that "and" is the least of two and "or" the greatest
NOT_KEPT = object()
"""Stands for a value that only the log has."""

_CODE, _FLOAT = np.dtype("<u2"), np.dtype("<f8")


class Column(NamedTuple):
    """The codes from `FIRST_VALUE` on name the `numbers`, the `texts`, both sorted, and then the `others`."""

    codes: NDArray[np.uint16]
    numbers: list[int | float]
    texts: list[str]
    others: list[Any]

    @classmethod
    def of(cls, values: Mapping[int, Any], blank: NDArray[np.uint16]) -> Self:
        """From the rows that have the field. The others get their code in `blank`."""
        numbers = sorted({value for value in values.values() if type(value) in (int, float)})
        texts = sorted({value for value in values.values() if type(value) is str})
        known: dict[Any, int] = {value: code for code, value in enumerate([*numbers, *texts], FIRST_VALUE)}
        others: dict[str, int] = {}  # by their JSON, which tells true from 1

        def other(value: Any) -> int:
            if value is NOT_KEPT:
                return UNKNOWN
            return others.setdefault(
                "null" if value is None else to_json(value), FIRST_VALUE + len(known) + len(others)
            )

        codes = blank.copy()
        codes[list(values)] = [known[v] if type(v) in (int, float, str) else other(v) for v in values.values()]
        return cls(codes, numbers, texts, list(map(json.loads, others)))

    @classmethod
    def unpack(cls, data: bytes, rows: int) -> Self:
        start = rows * _CODE.itemsize
        line, _, floats = data[start:].partition(b"\n")
        numbers, texts, others = json.loads(line)
        return cls(np.frombuffer(data[:start], _CODE), numbers or np.frombuffer(floats, _FLOAT).tolist(), texts, others)

    def pack(self) -> bytes:
        """Numbers with fractions are slow to read from JSON, so they are kept as floats if all of them fit one."""
        numbers = self.numbers
        as_floats = float in map(type, numbers) and all(type(n) is float or abs(n) <= 2**53 for n in numbers)
        line = to_json([[] if as_floats else numbers, self.texts, self.others]).encode()
        floats = np.array(numbers if as_floats else [], _FLOAT)
        return b"".join([self.codes.astype(_CODE).tobytes(), line, b"\n", floats.tobytes()])

    @property
    def values(self) -> list[Any]:
        """By code."""
        return [MISSING, NOT_KEPT, *self.numbers, *self.texts, *self.others]

    @property
    def nbytes(self) -> int:
        """Roughly, with what Python adds to each object."""
        texts = sum(map(len, self.texts)) + 60 * len(self.texts)
        return 400 + self.codes.nbytes + 40 * len(self.numbers) + texts + 400 * len(self.others)

    def code_of(self, text: str | None) -> int | None:
        """None if no row has it."""
        first = FIRST_VALUE + len(self.numbers)
        if text is None:
            return first + len(self.texts) + self.others.index(None) if None in self.others else None
        place = bisect_left(self.texts, text)
        return first + place if place < len(self.texts) and self.texts[place] == text else None

    def judge(self, condition: Condition) -> NDArray[np.uint8]:
        """Each row's verdict, by the filter's own test. One sorted value is tested for all up to the next operand."""
        test, verdicts = condition.test, bytearray([YES * condition.test(MISSING), MAYBE])
        sorted_values: tuple[tuple[list[Any], tuple[type, ...]], ...] = (
            (self.numbers, (int, float)),
            (self.texts, (str,)),
        )
        for values, types in sorted_values:
            if len(values) <= len(condition.operands) or (condition.looks_inside and str in types):
                verdicts.extend(YES * test(value) for value in values)
                continue
            operands = [operand for operand in condition.operands if type(operand) in types]
            cuts = {cut(values, operand) for operand in operands for cut in (bisect_left, bisect_right)}
            for start, end in pairwise(sorted({0, len(values), *cuts})):
                verdicts += bytes([YES * test(values[start])]) * (end - start)
        verdicts.extend(YES * test(value) for value in self.others)
        return np.frombuffer(verdicts, np.uint8).take(self.codes)
