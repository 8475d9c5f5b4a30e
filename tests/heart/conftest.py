import numpy as np
import pytest
import pyvista as pv

import cardioviz as cv


@pytest.fixture(scope="session")
def shell():
    """A sphere of radius 20 mm from a coarse mesh, with a vein around its north pole."""
    sphere = pv.Sphere(radius=20, theta_resolution=40, phi_resolution=30, start_phi=20)
    sphere.cell_data["Scar"] = (sphere.cell_centers().points[:, 0] > 15).astype(int)
    return sphere


@pytest.fixture(scope="session")
def atrium(shell):
    return cv.Tissue.from_mesh(shell, 0.9).assign_velocity(60)


@pytest.fixture(scope="session")
def measure_arrivals(small_cell):
    def measure(tissue, stimuli, duration, cell=small_cell):
        """Return when each node first passes -30 mV, or infinity."""
        voltage = cv.simulate(tissue, cell, duration=duration, interval=1, stimuli=stimuli).voltage
        return np.where((voltage > -30).any(0), (voltage > -30).argmax(0) - 0.5, np.inf)

    return measure


@pytest.fixture(scope="session")
def coarse_ventricles(template):
    return template.assign_velocity(60, 25, spacing=1.9)
