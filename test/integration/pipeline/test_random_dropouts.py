"""Synchronization under random sensor dropouts."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from test_support.event_streams import BLACK, BLANK, BRIGHT, WALL, create_events, play_events

state_sequences = st.lists(
    st.tuples(st.integers(1, 25), st.sampled_from(["good", "good", "bad", "off"])), min_size=1, max_size=6
)


@settings(max_examples=60)
@given(state_sequences, state_sequences, st.floats(-0.016, 0.016), st.floats(0, 0.08), st.booleans())
def test_results_are_unique_and_ordered_for_any_dropouts(color, depth, offset, delay, drop_stale_frames):
    events = []
    for sequence, pixels_by_state, timing in (
        (color, {"good": BRIGHT, "bad": BLACK}, {}),
        (depth, {"good": WALL, "bad": BLANK}, {"offset": offset, "delay": delay}),
    ):
        frame_index = 0
        for length, state in [*sequence, (220 - sum(length for length, _ in sequence), "good")]:
            events += (
                create_events(pixels_by_state[state], frame_index / 30, (frame_index + length) / 30, **timing)
                if state != "off"
                else []
            )
            frame_index += length
    playback = play_events(events, drop_stale_frames=drop_stale_frames)
    assert np.diff([frame_result.stamp for frame_result in playback.results]).min() > 0.01
    assert playback.results[-1].modality == "cppm"
