"""From a checkpoint to a servable model folder."""
