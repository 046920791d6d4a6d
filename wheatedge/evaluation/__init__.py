"""Running a model on labelled images and scoring it, with the pictures that show how it did."""
