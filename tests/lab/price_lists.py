"""Price lists of about `size` bytes, in the shapes that are the most work to read. Each prices every model at 2."""

from collections.abc import Callable

LABORIOUS: dict[str, Callable[[int], str]] = {
    "columns": lambda size: "Model,Price" + ",x" * (size // 4) + "\n" + "*,2\n" * (size // 8),
    "units": lambda size: "Model,Price\n" + ",$\n" * (size // 3) + "*,2",
    "compounds": lambda size: "Model," + "price" * (size // 5) + "\n*,2",
    "accents": lambda size: "a" + "\u0301\u0323" * (size // 4) + "\n*,2",
    "slashes": lambda size: "*,2,9" + " /" * (size // 2) + "x",
    "titles": lambda size: ("a,1" + " /" * 30 + "\n") * (size // 64) + "Model,Price\n*,2",
}
