import pytest

from memory_interop import StoreUnavailable
from memory_interop.model.records import Record


@pytest.mark.parametrize("body", [b'{"value":1', b'{"value":1}"}', b'{"value":"\xff"}'])
def test_a_body_that_is_not_one_json_value_is_damaged(body):
    record = Record._make([None] * len(Record._fields))._replace(position=7, body=body)
    with pytest.raises(StoreUnavailable, match="position 7 is damaged"):
        record.content()
