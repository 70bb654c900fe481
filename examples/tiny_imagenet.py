"""The paper's experiment on Tiny-ImageNet, or with its recipe on a folder of your own images.

It trains with one loss, searches the predecessors, and prints its rows beside the published ones.
The same command resumes. gather.py makes tables of many runs, and docs/paper.md has the commands.
"""

from replication import experiment, flags

PAPER = flags.Size("resnet50", epochs=100, predecessors=50, warmup=100, steps=100)
QUICK = flags.Size(
    "small_resnet", 10, 10, 5, 5, train_size=1024, validation_size=500, test_size=1000
)
DROPS = (40 / 100, 60 / 100)

parser = flags.parser(__doc__, PAPER, QUICK)
parser.set_defaults(dataset="tiny_imagenet")


def main(arguments: list[str] | None = None) -> None:
    experiment.run(flags.parse(parser, arguments, PAPER, QUICK), DROPS)


if __name__ == "__main__":
    main()
