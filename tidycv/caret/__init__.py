"""caret's `train`, with caret's rows for the same seed. It is a front over `map_models`."""

from tidycv.caret.control import Control, train_control
from tidycv.caret.folds import create_data_partition, create_folds
from tidycv.caret.training import Trained, train

__all__ = ["Control", "Trained", "create_data_partition", "create_folds", "train", "train_control"]
