"""What every result can do: print, plot and save itself."""


class Presentable:
    """The base of all results."""


__all__ = ["Presentable"]
