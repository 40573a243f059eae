import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from vpuemu.toolchain.c_memory import ALIGNMENT, Buffer, plan_arena

BUFFERS = st.builds(
    lambda size, first, steps: Buffer(size, first, first + steps),
    st.integers(1, 500),
    st.integers(0, 10),
    st.integers(0, 5),
)


def test_a_chain_of_layers_needs_two_buffers():
    assert plan_arena({step: Buffer(64, step, step + 1) for step in range(50)}).size == 128


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(BUFFERS, max_size=20))
def test_buffers_that_live_together_never_share_a_byte(buffers):
    arena = plan_arena(dict(enumerate(buffers)))
    placed = [(arena.offsets[key], buffer) for key, buffer in enumerate(buffers)]
    assert all(offset % ALIGNMENT == 0 and offset + buffer.size <= arena.size for offset, buffer in placed)
    for (here, one), (there, other) in itertools.combinations(placed, 2):
        if one.first <= other.last and other.first <= one.last:
            assert here + one.size <= there or there + other.size <= here
