"""The lines of Python that repeat an electrophysiology study."""

import numpy as np

from cardioviz.cells.ionic import list_cell_models
from cardioviz.sessions.ep_study import EpStudy, Protocol


def format_ep_script(study: EpStudy, source_code: str | None) -> tuple[list[str], dict[str, object]]:
    """Return the lines, and the inputs to load from files. `source_code` is an expression for the study's source."""
    inputs: dict[str, object] = {} if source_code else {"source": study.source}
    lines = [f"source = {source_code}"] if source_code else []
    if study.cell.name in list_cell_models() and study.cell == study.cell.original:
        lines.append(f"cell = cv.load_cell_model({study.cell.name!r})")
    else:
        inputs["cell"] = study.cell
    settings = ", ".join(f"{name}={getattr(study, name)!r}" for name in ("velocity", "across", "endocardium", "apd"))
    lines.append(f"study = cv.EpStudy(source, cell, {settings})")
    changes = [f"{name}={own!r}" for name, own in vars(study.protocol).items() if own != getattr(Protocol(), name)]
    lines += [f"study = study.change_protocol({', '.join(changes)})"] * bool(changes)
    for lesion in study.lesions:
        kind = ", is_fibrosis=True" * lesion.is_fibrosis
        lines.append(f"study = study.add_lesion({list(lesion.points)}, {lesion.width!r}{kind})")
    for name, point in study.electrodes.items():
        lines.append(f"study = study.move_electrode({name!r}, {np.ravel(point).tolist()})")
    lines.append("activation, ecg = study.predict_beat()")
    lines += ["study = study.run()", "print(study.report)"] * bool(study.result)
    lines += [] if study.sites is None else [f"study = study.sweep_sites({len(study.sites)})"]
    return lines, inputs
