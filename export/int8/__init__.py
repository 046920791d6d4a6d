"""INT8 convolutions, written in the form that each target runs fast."""
