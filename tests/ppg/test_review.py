import numpy as np
import pandas as pd
import pytest

import cardioviz as cv
from cardioviz.sessions.ppg_review import PPGReview, score_against_labels


def screen_source(review, source, **options):
    return review.set_result(source.screen(**options), source)


def test_rule_persists_and_the_script_reproduces_the_result(tmp_path):
    review = PPGReview()
    np.savetxt(path := tmp_path / "subject's.txt", cv.ppg.simulate("paroxysmal", 5).signal)
    (labels_path := tmp_path / "labels.csv").write_text("start,end\n50,100\n")
    assert screen_source(review, review.request_file(path, rate=32.0, channel=None))
    assert score_against_labels(review.result) is None
    review.set_rule(threshold=0.2)
    assert not screen_source(review, review.request_labels(labels_path), noise=0.1)
    assert review.result.threshold == 0.2
    assert list(score_against_labels(review.result).reliability) == ["AF", "not AF"]

    lines, recording = review.format_script(0)
    exec("\n".join(lines), namespace := {"cv": cv})
    assert recording is None
    pd.testing.assert_frame_equal(namespace["result"].table, review.result.table)


def test_pending_recording_is_requested_once_and_is_a_script_input():
    review = PPGReview(pending=(recording := cv.ppg.simulate("af", 1)))
    with pytest.raises(cv.InputError, match="Nothing has been screened"):
        review.require_result()
    screen_source(review, review.request_pending())
    assert review.request_pending() is None
    assert review.format_script(0)[1] is recording


def test_remembered_options_apply_only_to_files_that_need_them(tmp_path):
    review, signal = PPGReview(), cv.ppg.simulate("sinus", 0.5).signal
    time = np.arange(len(signal)) / 40
    files = [{"red": signal, "ir": signal}, {"ir": signal, "pleth": signal}, {"time": time, "ppg": signal}]
    for index, (columns, expected) in enumerate(zip(files, [("ir", 32), ("ir", 32), ("ppg", 40)], strict=True)):
        pd.DataFrame(columns).to_csv(path := tmp_path / f"{index}.csv", index=False)
        source = review.request_file(path, rate=32, channel="ir")
        for recording in (source.load(), eval(source.expression)):
            assert (recording.channel, recording.rate) == expected


def test_corrections_are_undone_in_order_and_belong_to_one_signal():
    review = PPGReview(pending=cv.ppg.simulate("sinus", 1))
    screen_source(review, review.request_pending())
    review.correct_window(0, "premature")
    review.correct_window(0, "af")
    screen_source(review, review.request_current(), noise=0.05)
    lines, recording = review.format_script(0)
    exec("\n".join(lines), namespace := {"cv": cv, "recording": recording})
    assert namespace["result"].rhythms[0] == "af"
    review.undo()
    assert review.result.rhythms[0] == "premature"
    screen_source(review, review.request_simulation("sinus"))
    review.undo()
    assert review.result.corrections == ()
