from keras_pcs.predecessors.reader import StoreReader


def stored(folder, epoch):
    """Returns all the weights of one predecessor, each checked against its checksum."""
    reader = StoreReader(folder)
    weights = reader.read(epoch, range(len(reader.manifest.weights)))
    return [weights[index] for index in sorted(weights)]
