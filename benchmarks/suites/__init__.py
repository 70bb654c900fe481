"""The suites. Each is a module of this package, with three functions:

- `cases(options)` returns what there is to measure, as dicts such as `{"task": …, "seed": …}`.
- `measure(options, **case)` returns the figures of one case, as a dict that JSON can hold.
- `tables(records)` returns the manual's tables. A record is a case joined with its figures.
"""

SUITES = {
    "well-trained": "the default search beside what is free, on eight runs that were trained well",
    "budget": "what four times the training buys on those runs, beside an ensemble of four",
    "budget-rivals": "what the same compute buys when it is spent by hand",
    "budget-curve": "the gain and the CPU time at several budgets",
    "unlabelled": "what `unlabelled_data` add to a thousand labels",
    "script": "what we add to a script with `validation_split` and early stopping",
    "finished": "what four times the training buys for a model that has no store",
    "seeds": "what one network gains from four runs, beside their ensemble",
    "folds": "`calibrate` and the search on five folds, beside scikit-learn's calibration",
    "sweep": "the default search of a KerasTuner sweep, beside its best trial",
    "soups": "soups of four fine-tunes of MiniLM, and the strategies' regret among them",
    "small": "the default search on five runs that overfit a few thousand samples",
    "kinds": "the same for several labels, tokens and pixels",
    "thresholds": "whether `result.thresholds` keep the decisions on several labels",
    "pixels": "false claims on correlated pixels, and the memory of large images",
    "transformer": "the default search on a fine-tuned MiniLM",
    "harm": "what a search loses where nothing can be gained",
    "misleading": "what it does with validation data that leak, or are mislabelled or unbalanced",
    "checks": "whether the checks of sound data raise an alarm, and their time",
    "choice": "how well the result is picked from few validation samples",
    "calibration": "`fit_calibration` beside probmetrics, on saved predictions",
    "calibration-speed": "the time of both",
    "decisions": "prediction sets, and a move to another prevalence",
    "cost": "the default search's time, in training epochs",
    "knee": "the gain and the time of small budgets, beside the default's",
    "scale": "its time and memory on runs that are each large in one way",
    "workers": "how much faster a slow `PyDataset` is read with four workers",
    "callback": "the share of `fit` that is spent in the callback",
    "regret": "how close the strategies and their rivals get to a known optimum",
    "gpu": "the default and the published search on a GPU, on all of CIFAR-10",
}
