"""finitewave's ten Tusscher 2006 on a 256² sheet at dt 0.01, in million node steps a second of processor time."""

import time

import finitewave as fw

SIDE, DT = 256, 0.01


def measure_seconds(model, duration):
    model.t_max, start = model.t + duration - DT / 2, time.process_time()
    model.run(initialize=False)
    return time.process_time() - start


if __name__ == "__main__":
    sheet = fw.TenTusscherPanfilov2006()
    sheet.dt, sheet.dr, sheet.cardiac_tissue, sheet.prog_bar = DT, 0.25, fw.CardiacTissue([SIDE + 2] * 2), False
    sheet.initialize()
    sheet.u[1:10, 1:-1] = 20
    _, short, long = (measure_seconds(sheet, duration) for duration in (0.1, 0.5, 5.5))
    print(SIDE**2 * 5 / DT / (long - short) / 1e6)  # the difference leaves out the start of each run
