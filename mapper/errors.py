"""What can go wrong in mapping."""


class MappingError(ValueError):
    """A mapping option or a deployment is not valid."""


class DoesNotFitError(MappingError):
    """The network is past a limit of the chip."""


class CalibrationError(MappingError):
    """The calibration samples, or an option for them, cannot be used."""
