"""Optical mapping recordings. Each format's module opens a file as `Stack`s, and `reading` makes movies of them."""

from cardioviz.movies.camera.axes import Axes
from cardioviz.movies.camera.movie import CameraMovie, FrameTime, PixelSize, as_frames
from cardioviz.movies.camera.reading import CAMERA_SUFFIXES, Variable, read_camera_channels, read_camera_movie

__all__ = [
    "CAMERA_SUFFIXES",
    "Axes",
    "CameraMovie",
    "FrameTime",
    "PixelSize",
    "Variable",
    "as_frames",
    "read_camera_channels",
    "read_camera_movie",
]
