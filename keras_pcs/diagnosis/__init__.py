"""How each block of a model overfits, and how well the model notices strange inputs."""

from keras_pcs.diagnosis.ood import out_of_distribution_auroc
from keras_pcs.diagnosis.overfitting import block_overfitting

__all__ = ["block_overfitting", "out_of_distribution_auroc"]
