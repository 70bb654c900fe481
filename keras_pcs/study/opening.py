"""From a search's arguments to its study."""

from keras_pcs.engine.given import Models
from keras_pcs.engine.member_checks import require_same_preprocessing
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.blocks import BlockSpec
from keras_pcs.models.heads.detect import Hints
from keras_pcs.storage.files import PathLike
from keras_pcs.study.data import GivenData, read_data
from keras_pcs.study.journal import journal_root
from keras_pcs.study.others import OthersReader
from keras_pcs.study.run import Run
from keras_pcs.study.settings import SearchSettings
from keras_pcs.study.stores import Stores
from keras_pcs.study.study import Study


def open_study(
    models: Models,
    stores: Stores,
    given: GivenData,
    settings: SearchSettings,
    hints: Hints,
    blocks: BlockSpec,
    journal_directory: PathLike | None,
) -> Study:
    """Opens the stores and the data, and refuses whatever cannot be believed."""
    model, journals = models.first, journal_root(stores.home, journal_directory)
    require_same_preprocessing(models, given.validation_data)
    folder = stores.of(models.each[0], model)
    if stores.sweep and not folder:
        models.notes.append(f"The sweep's folder has no earlier epochs of {models.each[0].name}.")
    run = Run.open(model, folder, blocks) if folder else None
    training = given.open_training(model, run.reader.manifest.progress if run else None, settings)
    x, y, _ = training.first
    run = run or Run.finished(model, x, blocks)
    constants = run.reader.constants
    working = WorkingModel(model, x, hints=hints, labels=y, constants=constants, fixed=run.fixed)
    data = read_data(given, training, run, working, settings)
    others = OthersReader(models, stores, given, run, working, data).read(hints, settings.method)
    return Study(settings, run, data, working, journals, others)
