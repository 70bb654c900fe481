"""Reading the manifest of a store of format version 1."""

from typing import Any

from keras_pcs.predecessors.combination import OWN_RUN


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields as version 2 has them. Such a store has one run, and no history of it."""
    run = {"entries": fields["entries"], "progress": fields["progress"], "history": []}
    return {"weights": fields["weights"], "blocks": fields["blocks"], "runs": {str(OWN_RUN): run}}
