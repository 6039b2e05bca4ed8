"""From the winner's score to the annotator's. Tensors only."""
