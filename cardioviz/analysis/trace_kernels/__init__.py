"""Compiled kernels on the traces of a noisy recording.

They take `voltage` as (t, pixels), and work on the pixels from `start` to `stop`. `sums` is a trace's cumulative sum
from 0. `rise` and `duration` are the frames that a typical upstroke and action potential take, and `noise` is a pixel's
standard deviation.
"""
