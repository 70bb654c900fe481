"""How each kind of output reads its labels, fills its predictions and is trained on."""
