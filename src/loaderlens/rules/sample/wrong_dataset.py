"""What was given to the loader is no dataset of samples."""

from loaderlens.rules import Family, Kind

WRONG_DATASET = Kind("wrong-dataset", Family.SAMPLE, "warning", can_be_error=True, view="samples")
