"""The differential test's random sequences, without RabbitMQ."""

import pytest

from .checks import differs
from .sequence import SEQUENCES, play


@differs
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("queue_type", SEQUENCES)
def test_the_same_operations_get_the_same_answers(port: int, queue_type: str, seed: int) -> None:
    first = play(queue_type, seed, port, 0)
    assert first == play(queue_type, seed, port, 0)
    assert any("accepted: True" in line for step in first for line in step)
