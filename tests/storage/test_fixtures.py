"""Files saved by earlier releases still open and answer the same. See write_fixtures.py."""

import json

import numpy as np
import pytest
import recurtrees as rt
from every_model import FITTERS
from stored_models import FIXTURES, FORMAT_2, MODELS, approximate_answers, exact_answers

# Trees are summed in single precision, in an order that depends on the processor.
EXACT = 1e-5
STANDARD_ERRORS = 5
# For a grid's error, and for a simulator whose noise falls on other answers than this one's.
SLACK = 0.02
# Release 0.1 counted too little of a period that a stay cuts short. The changelog has the fix.
CORRECTED = {"format-1-bart_probit", "format-1-bart_logit"}, "cumulative_intensity"


def label(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.fixture(params=sorted(FIXTURES.glob("*/*.rt")), ids=label)
def path(request):
    return request.param


def stored_answers(path, approximate):
    stored = json.loads(path.with_suffix(".json").read_text())
    return {key: answer for key, answer in stored.items() if ("sd" in answer) == approximate}


def test_exact_answers_are_kept(path):
    stored, answers = stored_answers(path, False), exact_answers(path, rt.load(path))
    assert stored
    for key, answer in stored.items():
        expected = np.array(answer["value"], float)
        if label(path) in CORRECTED[0] and key.startswith(CORRECTED[1]):
            assert (answers[key] >= expected * (1 - EXACT)).all(), key
        else:
            np.testing.assert_allclose(answers[key], expected, EXACT, 1e-9, err_msg=key)


def test_approximate_answers_are_kept_within_their_error(path):
    stored, answers = stored_answers(path, True), approximate_answers(path, rt.load(path))
    assert set(stored) <= set(answers)
    for key, answer in stored.items():
        value, sd = np.array(answer["value"]), np.array(answer["sd"])
        assert (abs(answers[key] - value) <= STANDARD_ERRORS * sd + SLACK * value + 1e-6).all(), key


def test_saving_again_changes_no_answer(path, tmp_path):
    model = rt.load(path)
    model.save(tmp_path / "again.rt")
    again = rt.load(tmp_path / "again.rt")
    assert again.summary().equals(model.summary())
    for answers in (exact_answers, approximate_answers):
        np.testing.assert_equal(answers(path, again), answers(path, model))


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_format_has_a_file_of_each_of_its_models(folder):
    assert {path.stem for path in folder.glob("*.rt")} == set(MODELS[folder.name])


def test_every_kind_of_model_is_stored():
    assert set(FITTERS) <= set(FORMAT_2)
