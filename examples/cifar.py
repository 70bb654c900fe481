"""The paper's experiment on CIFAR-10 or CIFAR-100, or on a folder of your own images.

It trains with one loss, searches the predecessors, and prints its rows beside the published ones.
The same command resumes. gather.py makes tables of many runs, and docs/paper.md has the commands.
"""

from replication import experiment, flags

PAPER = flags.Size("resnet50", epochs=350, predecessors=50, warmup=100, steps=100)
QUICK = flags.Size(
    "small_resnet", 56, 20, 10, 10, train_size=1024, validation_size=1000, test_size=4000
)
DROPS = (150 / 350, 250 / 350)

parser = flags.parser(__doc__, PAPER, QUICK)
parser.add_argument("--dataset", choices=["cifar10", "cifar100"], default="cifar10")


def main(arguments: list[str] | None = None) -> None:
    options = flags.parse(parser, arguments, PAPER, QUICK)
    if (
        options.ood is None
        and options.dataset == "cifar10"
        and not (options.quick or options.images)
    ):
        options.ood = ["svhn", "cifar10_c"]
    experiment.run(options, DROPS)


if __name__ == "__main__":
    main()
