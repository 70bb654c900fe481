"""What a search minimises.

Besides these, any function `(y_true, probabilities, sample_weight) -> float` will do. It is given
class indices, calibrated probabilities with a column for each class, and a weight for each sample.
"""

from keras_pcs.study.objectives import NLL, ErrorPlusECE

__all__ = ["NLL", "ErrorPlusECE"]
