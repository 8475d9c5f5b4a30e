"""finitewave on the start in an .npz file. Writes its frames and what its trackers found to another."""

import sys

import finitewave as fw
import numpy as np

DT, STEPS_PER_FRAME, FRAMES = 0.05, 20, 300
INNER = np.s_[1:-1, 1:-1]  # it blanks the outermost layer


class FrameRecorder(fw.Tracker):
    def initialize(self, model):
        self.model, self.frames = model, []

    def _track(self):
        self.frames.append([self.model.u[INNER].copy(), self.model.v[INNER].copy()])


def main(start, output):
    model = fw.AlievPanfilov()
    model.k, model.a, model.eps, model.mu1, model.mu2 = start["cell"]
    model.dt, model.dr, model.t_max = DT, float(start["spacing"]), DT * STEPS_PER_FRAME * FRAMES
    model.cardiac_tissue, model.prog_bar = fw.CardiacTissue([side + 2 for side in start["u"].shape]), False
    recorder, activation, tips = FrameRecorder(), fw.ActivationTimeTracker(), fw.SpiralWaveCoreTracker()
    recorder.step, tips.step, tips.start_time, activation.threshold = STEPS_PER_FRAME, STEPS_PER_FRAME, 0, 0.5
    model.tracker_sequence = fw.TrackerSequence()
    for tracker in (recorder, activation, tips):
        model.tracker_sequence.add_tracker(tracker)
    model.initialize()
    model.u[INNER], model.v[INNER] = start["u"], start["r"]
    model.run(initialize=False)
    positions = tips.output[["step", "y", "x"]].to_numpy(float) / [STEPS_PER_FRAME, 1, 1] - [0, 1, 1]
    np.savez(output, frames=np.float32(recorder.frames), activation=activation.output[INNER], tips=positions)


if __name__ == "__main__":
    main(np.load(sys.argv[1]), sys.argv[2])
