# The compiled module, described in parts.
from recurtrees._native._classical import *  # noqa: F403
from recurtrees._native._core import *  # noqa: F403
from recurtrees._native._forest import *  # noqa: F403
from recurtrees._native._posterior import *  # noqa: F403
from recurtrees._native._sampler import *  # noqa: F403
