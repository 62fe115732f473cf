"""Finding the op whose backward goes wrong."""

from crenel import _C


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
        _C._set_anomaly_mode(mode, check_nan)

    def __enter__(self) -> None:
        """The constructor has set the mode."""

    def __exit__(self, *exception: object) -> None:
        _C._set_anomaly_mode(*self._previous)


class detect_anomaly:
    """In this block, an error in backward says where its op was called. It is slow.

    With `check_nan`, a backward rule that returns NaN is such an error.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self._check_nan)

    def __exit__(self, *exception: object) -> None:
        self._setting.__exit__()
