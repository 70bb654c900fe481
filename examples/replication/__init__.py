"""What cifar.py, tiny_imagenet.py and gather.py share. It uses only keras_pcs's public names."""
