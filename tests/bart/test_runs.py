"""One seed gives one fit, however the run is divided, stopped and resumed."""

import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import LINKS, changed_fit, on_tables, quiet_fit
from bart_twin import cohort, daily_rows, fitted
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees.bart.tuning import Need
from recurtrees.storage import container

SHORT = {"trees": 10, "chains": 3, "warmup": 60, "draws": 20, "thin": 3, "segment_passes": 2}
IMPUTING = [{"missing": "impute"}, {"missing": "impute_periods"}]
LONG = SHORT | {"warmup": 1000, "thin": 60}


def assert_same_draws(first, second):
    for outcome in ("events", "deaths"):
        ours, theirs = (getattr(fit.posterior, outcome) for fit in (first, second))
        if ours is not None or theirs is not None:
            assert np.array_equal(ours.rules, theirs.rules)
            assert np.array_equal(ours.values, theirs.values)
    assert first.traces().equals(second.traces())
    if first.covariate_names == list(cohort().covariates):
        assert first.predict(cohort(), 9).equals(second.predict(cohort(), 9))


@pytest.mark.parametrize("model", [*LINKS.values(), *IMPUTING], ids=str)
def test_threads_and_executors_change_nothing(model):
    settings = SHORT | model | {"grid": 1}
    alone = quiet_fit(cohort(), threads=1, **settings)
    assert_same_draws(quiet_fit(cohort(), threads=5, **settings), alone)
    with ThreadPoolExecutor(2) as pool:
        assert_same_draws(quiet_fit(cohort(), executor=pool, **settings), alone)
    assert not quiet_fit(cohort(), seed=1, **settings).traces().equals(alone.traces())
    firsts = alone.traces().filter(quantity="cohort mean", draw=0)
    assert firsts["value"].n_unique() == SHORT["chains"]


@pytest.mark.parametrize("link", LINKS)
def test_threads_within_one_chain_change_nothing(link):
    data = rt.simulate.proportional(3000).data
    settings = SHORT | LINKS[link] | {"grid": 30, "chains": 1, "warmup": 20, "draws": 4}
    assert_same_draws(*(quiet_fit(data, threads=threads, **settings) for threads in (1, 3)))


@pytest.mark.parametrize("model", [{}, {"power": 0.5, "sparse": False}, IMPUTING[0]], ids=str)
def test_tables_keep_the_rows_in_step_with_the_trees_on_any_threads(model):
    data = cohort() if "missing" in model else rt.simulate.ehr(2500).data
    settings = SHORT | model | {"chains": 1, "warmup": 20, "draws": 4, "thin": 1}
    alone, fit = (changed_fit(data, on_tables, Execution(k), **settings) for k in (1, 3))
    assert_same_draws(alone, fit)
    fit = changed_fit(data, on_tables, frailty=False, **settings)
    if "missing" not in model:
        exits = data.subjects.select("id", time="exit")
        months = fit.cumulative_intensity(data, exits["time"].unique(), draws=True)
        finals = months.join(exits, on=["id", "time"]).group_by("draw").agg(pl.mean("value"))
        running = fit.traces().filter(quantity="cohort mean")["value"]
        assert running.to_list() == pytest.approx(finals.sort("draw")["value"].to_list(), rel=1e-4)


@pytest.mark.parametrize("model", [{}, *IMPUTING], ids=str)
@pytest.mark.parametrize("saves", [1, 2, 4, 8])
def test_an_interrupted_fit_resumes_to_the_same_draws(saves, model, tmp_path, monkeypatch):
    fit = partial(quiet_fit, cohort(), **SHORT, **model)
    path, write, written = tmp_path / "fit.checkpoint", container.write, []

    def write_then_interrupt(*arguments):
        written.append(write(*arguments))
        if len(written) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(container, "write", write_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=path)
    resumed = fit(checkpoint=path, threads=1)
    assert_same_draws(resumed, fit())
    before = len(written)
    assert_same_draws(fit(checkpoint=path), resumed)
    assert len(written) == before


def start(code):
    imports = "from bart_trees import quiet_fit; from bart_twin import cohort, fitted"
    return subprocess.Popen(
        [sys.executable, "-c", f"{imports}; print(flush=True); {code}"],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@cache
def long_fit():
    return quiet_fit(cohort(), **LONG)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_resumes_to_the_same_draws(stop, tmp_path):
    path = tmp_path / "fit.checkpoint"
    with start(f"quiet_fit(cohort(), checkpoint={str(path)!r}, **{LONG})") as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        assert process.wait() == -stop
    assert_same_draws(quiet_fit(cohort(), checkpoint=path, **LONG), long_fit())


@pytest.mark.parametrize(
    "endless",
    [
        "quiet_fit(cohort(), warmup=10**8, segment_passes=1)",
        "fit = fitted('ticks'); [fit.predict(cohort(), 2000, paths=1024) for _ in range(10**6)]",
    ],
    ids=["fit", "predict"],
)
def test_ctrl_c_stops_the_work(endless):
    with start(endless) as process:
        try:
            process.stdout.readline()
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_a_checkpoint_from_another_fit_is_refused(tmp_path):
    path = tmp_path / "fit.checkpoint"
    quiet_fit(cohort(), checkpoint=path, **SHORT)
    kept = path.read_bytes()
    changes = [{"seed": 1}, {"trees": 11}, {"link": "logit"}, {"grid": 9}, {"sparse": False}]
    for change in [*changes, {"leaf_scale": 0.7}, {"chains": 2}, {"tick": 0}]:
        with pytest.raises(rt.DataError, match="other settings"):
            quiet_fit(cohort(), checkpoint=path, **SHORT | change)
    for rows in (daily_rows().filter(pl.col("id") > 0), daily_rows().with_columns(-pl.col("age"))):
        with pytest.raises(rt.DataError, match="other data"):
            quiet_fit(cohort(rows), checkpoint=path, **SHORT)
    assert path.read_bytes() == kept


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    fitted("ticks").save(tmp_path / "fit.rt")
    (tmp_path / "notes.txt").write_text("Keep this.")
    for path in tmp_path.iterdir():
        kept = path.read_bytes()
        with pytest.raises(rt.DataError):
            quiet_fit(cohort(), checkpoint=path, **SHORT)
        assert path.read_bytes() == kept


@pytest.mark.parametrize("link", ["cloglog", "probit"])
def test_an_interval_cut_in_two_gives_the_same_fit(link):
    rows, middle = daily_rows(), pl.col("start") + 0.37
    halves = [rows.with_columns(stop=middle, event=0, death=False), rows.with_columns(start=middle)]
    cut = cohort(pl.concat(halves, how="vertical_relaxed"))
    assert_same_draws(*(quiet_fit(data, link=link, **SHORT) for data in (cut, cohort())))


def test_only_a_run_that_has_not_converged_warns():
    with pytest.warns(rt.ConvergenceWarning, match="R-hat.*Refit with"):
        rt.fit_bart(cohort(), **SHORT, progress=False)
    with warnings.catch_warnings(action="error"):
        fit = rt.fit_bart(cohort(), **SHORT | {"warmup": 500, "draws": 300, "thin": 10})
    assert fit.diagnostics()["rhat"].median() < 1.05


def test_many_chains_do_not_hide_a_warm_up_that_is_too_short():
    data, run = rt.simulate.nonproportional(250).data, {"chains": 64, "draws": 8, "thin": 1}
    with pytest.warns(rt.ConvergenceWarning, match=r"\(events: [^;]*the warm-up is too short"):
        rt.fit_bart(data, warmup=0, segment_passes=1, progress=False, **run)


def test_the_reported_monte_carlo_error_is_the_spread_from_seed_to_seed():
    run = {"trees": 10, "chains": 8, "warmup": 60, "draws": 20, "thin": 1, "segment_passes": 1}
    fits = [quiet_fit(cohort(), seed=seed, **run) for seed in range(12)]
    subject = pl.col("quantity").str.starts_with("subject")
    means = pl.concat(
        fit.traces().filter(subject).group_by("quantity").agg(pl.mean("value")) for fit in fits
    )
    spread = means.group_by("quantity").agg(pl.std("value")).sort("quantity")["value"]
    reported = pl.concat(fit.diagnostics().filter(subject) for fit in fits)
    error = reported.group_by("quantity").agg(pl.mean("mcse")).sort("quantity")["mcse"]
    assert (error / spread).median() == pytest.approx(1, abs=0.25)


def test_a_job_that_cannot_fit_in_memory_is_refused(monkeypatch):
    fit, data = fitted("ticks"), cohort(daily_rows(150))
    monkeypatch.setattr(memory, "available", lambda: 2**24)
    with pytest.raises(rt.DataError, match=r"memory.*`draws`"):
        quiet_fit(data, draws=100_000, thin=1)
    with pytest.raises(rt.DataError, match=r"memory.*`grid`"):
        quiet_fit(data, link="probit", grid=0.002, **SHORT)
    for call in (fit.cumulative_intensity, fit.incidence, fit.predict):
        with pytest.raises(rt.DataError, match=r"memory.*fewer"):
            call(data, np.arange(9000))


def test_arviz_reads_the_traces():
    from arviz_stats.base import array_stats

    fit = quiet_fit(cohort(), **SHORT)
    tree, table = fit.to_arviz(), fit.diagnostics()
    values = tree.posterior["cumulative_intensity"]
    table = table.filter(~pl.col("quantity").str.starts_with("median subject"))
    assert list(values["quantity"].values) == table["quantity"].to_list()
    traces = fit.traces().filter(quantity="subject 3").sort("chain", "draw")
    assert np.array_equal(values.sel(quantity="subject 3").values.ravel(), traces["value"])
    np.testing.assert_allclose(array_stats.rhat(values.values, 0, 1), table["rhat"])


def extended(execution=Execution(), checkpoint=None, **settings):  # noqa: B008
    """A short run whose end is no whole number of epochs, and whose event models add chains."""

    def unsatisfied(model):
        return model if model.death else replace(model, most_chains=6, need=Need.MAIN)

    run = {"trees": 8, "chains": 2, "warmup": 40, "draws": 13, "thin": 3, "segment_passes": 1}
    return changed_fit(cohort(), unsatisfied, execution, checkpoint, **run | settings)


def test_added_chains_keep_their_trees_and_traces_in_step():
    fit = extended(frailty=False)
    finals = fit.cumulative_intensity(cohort(), draws=True).group_by("id", "chain", "draw").last()
    means = finals.group_by("chain", "draw").agg(pl.col("value").mean()).sort("chain", "draw")
    traces = fit.traces().filter(quantity="cohort mean").sort("chain", "draw")
    np.testing.assert_allclose(traces["value"], means["value"], rtol=1e-4)
    assert fit.forecast(cohort(), 9)["p_death"].is_between(0, 1, closed="none").all()


def test_added_chains_are_those_of_a_run_that_asked_for_them():
    grown = extended().posterior.events
    asked = quiet_fit(cohort(), trees=8, chains=6, warmup=40, draws=4, thin=9, segment_passes=1)
    assert np.array_equal(grown.values, asked.posterior.events.values)
    assert np.array_equal(grown.frailty_variance, asked.posterior.events.frailty_variance)


def test_the_summary_says_what_ran_for_each_model():
    said = dict(extended().summary().rows())
    assert said["draws"] == "6 chains of 4, thinned by 9, after 40 sweeps"
    for model in ("death", "death from entry", "death in windows"):
        assert said[model].startswith("2 chains of 13, thinned by 3, after 40 sweeps; nested R-hat")
    assert said["events in windows"].startswith("6 chains of 4")


def test_added_chains_are_the_same_on_an_executor():
    with ThreadPoolExecutor(3) as pool:
        assert_same_draws(extended(Execution(1, False, pool)), extended())


@pytest.mark.parametrize("missing", ["split", "impute"])
def test_a_run_with_added_chains_resumes_from_any_checkpoint(missing, tmp_path, monkeypatch):
    write, copies = container.write, []

    def write_and_copy(path, *arguments):
        write(path, *arguments)
        copies.append(path.read_bytes())

    whole = extended(missing=missing)
    with monkeypatch.context() as patch:
        patch.setattr(container, "write", write_and_copy)
        assert_same_draws(extended(missing=missing, checkpoint=tmp_path / "first"), whole)
    for copy in copies[::-3]:
        (tmp_path / "copy").write_bytes(copy)
        assert_same_draws(extended(missing=missing, checkpoint=tmp_path / "copy"), whole)
