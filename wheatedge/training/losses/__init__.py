"""From a batch's predictions and true boxes to the loss."""
