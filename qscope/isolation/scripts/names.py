"""The names by which calls and packages are recognized in a script."""

import builtins
import re

# Packages that only show results. A missing one is replaced by a stub.
DISPLAY_PACKAGES = (
    *("matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "bokeh", "altair"),
    *("IPython", "ipywidgets", "pyvirtualdisplay", "google.colab"),
)
# Packages that register no environment and are slow to import, so a script imports them only if it needs them.
TRAINING_PACKAGES = ("stable_baselines3", "sb3_contrib", "torch", "tensorflow", "keras", "sklearn", "pandas", "wandb")

DISPLAY_FUNCTIONS = ("display", "get_ipython")
PROMPT_FUNCTIONS = ("input", "raw_input", "getpass")
TRAINING_CALLS = ("learn", "train", "fit", "evaluate_policy", "check_env", "mainloop")
ENV_METHODS = ("step", "reset", "render", "close")
ENV_CONSTRUCTOR_PATTERN = re.compile(r".*(\bmake|_env|Env\w*|World)")
ENV_VARIABLE_PATTERN = re.compile(r"(?i)(\w+_)?(env|environment)(_\w+|\d+)?")
REGISTRATION_CALLS = ("register", "register_envs")
# Calls that change the state of the process or of a library.
SETUP_CALL_PATTERN = re.compile(
    r"(.*\.)?(\w*seed\w*|set_\w+|setattr|exec|globals|chdir|load_dotenv)"
    r"|(sys|os\.environ|site)\.(?!exit).*|pygame.*\.init"
)
RANDOM_CALL_PATTERN = re.compile(r"(\w+\.)?random\.(?!seed|default_rng|Random)\w+|(torch\.)?rand\w*|choice|shuffle")
REFLECTION_FUNCTIONS = ("globals", "eval", "exec")
FILE_WRITE_PATTERN = re.compile(r"save\w*|\w*save|dump|to_(csv|pickle|json)|tofile|write\w*")
FILE_READ_PATTERN = re.compile(r"load\w*|read\w*|open|fromfile|genfromtxt")

# Calls that change neither their receiver nor their arguments, and return a new value.
PURE_CALLS = frozenset(
    (
        *("print", "len", "range", "int", "float", "str", "bool", "repr", "round", "abs", "sum", "min", "max"),
        *("any", "all", "isinstance", "format", "join", "index", "count", "copy", "deepcopy", "tolist", "item"),
        *("zeros", "ones", "full", "empty", "zeros_like", "array", "arange", "linspace", "digitize", "astype"),
        *("argmax", "argmin", "amax", "mean", "std", "flatten", "dot", "exp", "clip", "where", "predict"),
        *("random", "rand", "randint", "randrange", "integers", "uniform", "normal", "sample"),
    )
)
# Calls that change nothing, and may return a part of their receiver or of an argument.
ACCESSOR_CALLS = ("get", "items", "keys", "values", "choice", "reshape", "parameters", "state_dict")
# Methods that keep their arguments in their receiver.
INSERTION_METHODS = ("append", "appendleft", "extend", "add", "insert", "setdefault")
# Functions of libraries that change their first argument. So does any of torch's whose name ends in an underscore.
IN_PLACE_FUNCTIONS = (
    *("shuffle", "fill_diagonal", "copyto", "put", "putmask", "place", "at", "setitem", "setattr", "next"),
    *("heappush", "heappop", "heapify", "insort"),
)
SCALAR_ATTRIBUTES = ("n", "shape", "size")


def is_in_packages(module_name: str, packages: tuple[str, ...]) -> bool:
    """Return whether `module_name` is one of `packages` or a submodule of one."""
    return any(f"{module_name}.".startswith(f"{package}.") for package in packages)


def is_builtin(name: str) -> bool:
    """Return whether every module can use the variable `name` without binding it."""
    return hasattr(builtins, name) or not name.isidentifier() or name.startswith("__")
