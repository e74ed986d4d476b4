"""Are BART's forecasts right, how much of them is simulation noise, and how long do they take?

python benches/forecasts.py calibration|discharges|trials|noise|effects|speed [--subjects N]
"""

import argparse
import time
import warnings

import numpy as np
import polars as pl
import recurtrees as rt

DAYS = 1825
# On the daily rate. With feedback it makes the ratio of the mean counts about 0.6.
TRIAL_EFFECT = 0.65
QUIET = {"progress": False}
SHORT = {"chains": 2, "warmup": 400, "draws": 100, "thin": 2, "segment_passes": 2, **QUIET}


def admissions(n, seed, days=DAYS):
    """Daily admissions, stays and deaths that depend only on baseline covariates and on history."""
    random = np.random.default_rng(seed)
    age, noise = random.integers(40, 90, n), random.random(n)
    insulin, ward = random.random(n) < 0.3, random.choice(["east", "north", "west"], n)
    admission = 4e-4 * np.exp(0.02 * (age - 65) + 0.9 * insulin + 0.5 * (ward == "west"))
    dying = 8e-5 * np.exp(0.05 * (age - 65))
    count, admitted, discharged = np.zeros(n), np.full(n, -np.inf), np.zeros(n, int)
    exit, alive, stays = np.full(n, days), np.ones(n, bool), []
    for day in range(1, days + 1):
        history, in_stay = np.exp(0.3 * np.minimum(count, 3)), day <= discharged
        enters = random.random(n) < admission * history * np.where(day - admitted <= 30, 3, 1)
        who = np.flatnonzero(alive & enters & ~in_stay)
        dies = alive & (random.random(n) < dying * history * np.where(in_stay, 20, 1))
        exit[dies], alive[dies] = day, False
        admitted[who], discharged[who] = day, day + random.geometric(0.15, len(who))
        count[who] += 1
        stays.append(np.column_stack([who, np.full(len(who), day), discharged[who]]))
    covariates = {"age": age, "insulin": insulin, "ward": ward, "noise": noise}
    subjects = pl.DataFrame({"id": np.arange(n), "exit": exit, "died": ~alive, **covariates})
    events = pl.DataFrame(np.concatenate(stays), ["id", "time", "until"], orient="row")
    return rt.from_events(
        subjects, events, death="died", until="until", covariates=list(covariates)
    )


def outcomes(fit, data, horizon, at, **settings):
    """The forecasts, with what happened, for those who were followed to the horizon or died."""
    subjects = data.subjects.with_columns(at=data.times_of(at))
    events = data.spells.filter(pl.col("event") > 0)
    since = events["stop"] - subjects["at"].gather(events["subject"])
    inside = events.filter(since.is_between(0, horizon, closed="right"))
    ends = pl.col("at") + horizon
    happened = subjects.with_columns(
        events=np.bincount(inside["subject"], inside["event"], subjects.height),
        died=pl.col("death") & (pl.col("exit") <= ends),
    ).filter(pl.col("died") | (pl.col("exit") >= ends))
    return fit.forecast(data, horizon, at, **QUIET, **settings).join(happened, on="id")


def totals(table):
    """Forecast over observed."""
    return table.select(
        events=pl.col("mean").sum() / pl.col("events").sum(),
        any_event=pl.col("p_event").sum() / (pl.col("events") > 0).sum(),
        deaths=pl.col("p_death").sum() / pl.col("died").sum(),
    ).row(0, named=True)


def deciles(table):
    return (
        table.group_by(decile=(pl.col("mean").rank("ordinal") - 1) * 10 // pl.len() + 1)
        .agg(forecast=pl.col("mean").mean(), observed=pl.col("events").mean())
        .sort("decile")
    )


def first_discharges(data):
    stays = data.intervals.filter(~pl.col("at_risk"))
    return stays.group_by("id").agg(pl.col("stop").min())


def calibration(subjects):
    cohorts = {"admissions": admissions, "ehr": lambda n, seed: rt.simulate.ehr(n, seed=seed).data}
    for name, cohort in cohorts.items():
        fit, new = rt.fit_bart(cohort(subjects, 0), **QUIET), cohort(4 * subjects, 1)
        windows = [(90, 365), (365, 730)]
        if name == "admissions":
            windows += [(DAYS, 0), (90, first_discharges(new))]
        for horizon, at in windows:
            table = outcomes(fit, new, horizon, at)
            start = f"day {at}" if isinstance(at, int) else "the first discharge"
            ratios = ", ".join(f"{key} {ratio:.3f}" for key, ratio in totals(table).items())
            print(f"{name}, {horizon} days from {start}, {table['events'].sum():,.0f} events")
            print(f"  forecast / observed: {ratios}")
            for column in deciles(table).drop("decile"):
                print(f"  {column.name} by decile", *(f"{value:.3f}" for value in column))


def discharges(subjects):
    """The 30-day risk at every discharge by decile, and the coverage of the count's interval."""
    fit, new = rt.fit_bart(admissions(subjects, 0), **QUIET), admissions(4 * subjects, 1)
    print(rt.calibration(fit, new, horizon=30, at="discharge", **QUIET))
    few, random = new.take(np.arange(min(4 * subjects, 10_000))), np.random.default_rng(0)
    # A count's place in its forecast distribution is uniform once ties are broken at random.
    levels = (np.arange(50) + 0.5) / 50
    for horizon, at in [(365, 730), (DAYS, 0)]:
        tables = [outcomes(fit, few, horizon, at, level=x, samples=32) for x in [*levels, 0.95]]
        events, usual = tables[0]["events"].to_numpy(), tables.pop()
        ends = np.sort(np.hstack([x["count_lower", "count_upper"].to_numpy() for x in tables]))
        below, within = ((side(ends, events[:, None])).mean(1) for side in (np.less, np.less_equal))
        place = random.uniform(below, within)
        whole = usual["events"].is_between(usual["count_lower"], usual["count_upper"]).mean()
        covered = np.mean((place > 0.025) & (place < 0.975))
        print(f"{horizon} days from {at}: covers {whole:.1%}, or {covered:.1%} with ties broken")


def trials(subjects):
    """The contrast in trials with frailty, death and feedback, against two very large arms."""

    def trial(count, seed):
        random = np.random.default_rng(seed)
        arm, x, frailty = (
            np.arange(count) % 2,
            random.normal(size=count),
            random.gamma(2, 0.5, count),
        )
        alive, exit, so_far, days = np.ones(count, bool), np.full(count, 730), np.zeros(count), []
        for day in range(1, 731):
            history = np.exp(0.15 * np.minimum(so_far, 3))
            rate = 0.002 * frailty * np.exp(0.3 * x) * history * np.where(arm, TRIAL_EFFECT, 1)
            who = np.flatnonzero(alive & (random.random(count) < rate))
            dies = alive & (random.random(count) < 2e-4 * np.sqrt(frailty) * history)
            exit[dies], alive[dies], so_far[who] = day, False, so_far[who] + 1
            days.append(np.column_stack([who, np.full(len(who), day)]))
        people = pl.DataFrame(
            {"id": range(count), "exit": exit, "died": ~alive, "arm": arm, "x": x}
        )
        events = pl.DataFrame(np.concatenate(days), ["id", "time"], orient="row")
        data = rt.from_events(people, events, death="died", covariates=["arm", "x"])
        return data, so_far[1::2].mean(), so_far[::2].mean()

    _, treated, control = trial(400_000, 999)
    print(f"truth: difference {treated - control:.3f}, ratio {treated / control:.3f}")
    rows = []
    for seed in range(20):
        data = trial(subjects, seed)[0]
        fit = rt.fit_bart(data, **SHORT)
        rows.append(fit.cumulative_difference(data, {"arm": 1}, {"arm": 0}, 730, **QUIET))
    covers = pl.lit(treated - control).is_between("lower", "upper")
    print(pl.concat(rows).select(pl.mean("mean"), covers=covers.mean()))


def simulation_error(fit, data, horizon, at, **settings):
    """Against the same draws with 1,024 paths: the root mean square relative error of the means,
    and the mean ratio of the intervals' widths."""
    exact = fit.forecast(data, horizon, at, paths=1024, seed=99, **QUIET)
    runs = [fit.forecast(data, horizon, at, seed=seed, **QUIET, **settings) for seed in range(8)]
    errors = [run["mean"] / exact["mean"] - 1 for run in runs]
    widths = [(run["upper"] - run["lower"]) / (exact["upper"] - exact["lower"]) for run in runs]
    return root_mean_square(errors), np.mean(widths)


def root_mean_square(values):
    return np.sqrt(np.mean(np.square(values)))


def noise(subjects):
    cohorts = {
        "admissions": admissions(subjects, 0),
        "ehr": rt.simulate.ehr(subjects).data,
        "proportional": rt.simulate.proportional(subjects).data,
    }
    for name, data in cohorts.items():
        fit, few = rt.fit_bart(data, **SHORT), data.take(np.arange(24))
        for horizon, at in [(90, 360), (DAYS, 0)]:
            error, width = simulation_error(fit, few, horizon, at)
            print(f"{name}, {horizon} days: forecast off by {error:.2%}, width times {width:.3f}")
            exact = fit.predict(few, horizon, paths=1024, seed=99, **QUIET)["mean"]
            runs = [
                fit.predict(few, horizon, seed=k, **QUIET)["mean"] / exact - 1 for k in range(4)
            ]
            print(f"  predict off by {root_mean_square(runs):.2%}")


def relative_intensities(fit, simulation):
    """The fit's for x11 and the noise variable x12, and the truth for x11, over the months."""
    data, times = simulation.data, np.arange(30, 1801, 90)
    x11, x12 = (
        fit.relative_intensity(data, {name: 1}, {name: 0}, times, **QUIET)
        for name in ("x11", "x12")
    )
    truth = simulation.truth.filter(pl.col("time").is_in(times * 1.0))
    x = data.subject_column("x11").gather(truth["id"] - 1).to_numpy()
    low = -np.log1p(-truth["intensity"].to_numpy()) / np.exp(1.5 * x)
    return x11, x12, np.mean(np.expm1(-low * np.exp(1.5)) / np.expm1(-low))


def effects(subjects):
    for seed in range(3):
        simulation = rt.simulate.proportional(subjects, seed=seed)
        fit = rt.fit_bart(simulation.data, **QUIET)
        x11, x12, truth = relative_intensities(fit, simulation)
        print(
            f"x11 {x11['mean'].mean():.2f} (truth {truth:.2f}); x12 from {x12['lower'].max():.3f} "
            f"to {x12['upper'].min():.3f}; first {fit.importance()['variable'].to_list()[:3]}"
        )


def speed(subjects):
    def timed(label, call, *arguments):
        began, cpu = time.perf_counter(), time.process_time()
        result = call(*arguments, **QUIET)
        wall, cpu = time.perf_counter() - began, time.process_time() - cpu
        print(f"  {label}: {wall:.2f} s ({cpu:.2f} s of CPU)", flush=True)
        return result

    for simulate in (rt.simulate.ehr, rt.simulate.proportional):
        data = simulate(subjects).data
        print(f"{simulate.__name__}, {subjects:,} subjects")
        fit = timed("fit", rt.fit_bart, data.take(np.arange(min(subjects, 25_000))))
        timed("forecast, 90 days", fit.forecast, data, 90)
        timed("predict, 1 year", fit.predict, data, 365)
        timed("predict, 5 years", fit.predict, data, [365, 730, 1095, 1460, DAYS])


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (calibration, discharges, trials, noise, effects, speed)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--subjects", type=int, default=2500, help="a fit takes at most 25,000")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rt.ConvergenceWarning)
    studies[arguments.study](arguments.subjects)
