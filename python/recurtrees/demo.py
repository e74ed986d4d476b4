"""Fits BART to the bladder trial, prints a summary and saves demo.png in the current folder."""

from pathlib import Path

import recurtrees as rt
from recurtrees.plot.canvas import new_figure

MONTHS = range(49)


def main() -> None:
    data = rt.datasets.bladder()
    fit = rt.fit_bart(data, treatment="treatment")
    arms = fit.partial_dependence(data, "treatment", MONTHS)
    print(fit)
    print("\nExpected recurrences a patient in 48 months, if everyone had each treatment:")
    for arm in arms.filter(time=MONTHS[-1]).iter_rows(named=True):
        interval = f"95% interval {arm['lower']:.2f} to {arm['upper']:.2f}"
        print(f"  {arm['profile']:<10}  {arm['mean']:.2f}  ({interval})")

    try:
        figure = new_figure(11, 7.5)
    except ImportError as advice:
        print(f"\n{advice}")
        return
    figure.suptitle("Tumour recurrences in the bladder trial; time in months")
    axes = figure.subplots(2, 2)
    rt.plot.histories(data.take(range(0, data.subjects.height, 6)), ax=axes[0, 0])
    rt.plot.mcf(rt.mcf(data, by="treatment"), ax=axes[0, 1]).set_title("Observed")
    rt.plot.importance(fit.importance(), ax=axes[1, 0]).set_title("BART: share of splits")
    rt.plot.profiles(arms, ax=axes[1, 1]).set_title("BART: expected recurrences")
    picture = Path("demo.png")
    figure.savefig(picture, dpi=110)
    print(f"\nSaved {picture.resolve()}")


if __name__ == "__main__":
    main()
