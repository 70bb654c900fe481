"""What each row of a summary is, for a reader who has not met its name."""

from keras_pcs.report.text.names import quoted

# Each completes "The result is".
MEANINGS = {
    "your model": "the network as it was trained",
    "early stopping": "the network as it was at its best epoch",
    "plain average": "an average of the network's weights over the second half of its training",
    "greedy average": "an average of the network's weights at a few good epochs",
    "best trial": "the network with each of its parts taken from the epochs that suited that part",
    "cool-down": "the network after a little more training, in ever smaller steps",
    "blend": "a mix of the network's epochs, learned from the validation data",
    "further training": "the best network that more training gave",
    "best further trial": "the best network that more training gave, averaged over some epochs",
    "further cool-down": "the best network that more training gave, after a last, gentle stretch",
    "uniform soup": "an average of the weights of several trained networks",
    "greedy soup": "an average of the weights of the best of several trained networks",
    "best soup trial": "a network with each of its parts taken from one of several trained ones",
    "learned soup": "a mix of several networks' weights, learned from the validation data",
    "student": "one network that was taught to predict as several others do together",
    "ensemble": "several networks whose predictions are averaged, which costs more to run",
}


def meaning(name: str) -> str:
    """Returns words for a row."""
    return MEANINGS.get(name, f"the row {quoted(name)}")
